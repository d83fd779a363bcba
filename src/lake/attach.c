/* Creates a foreign table with every column that any of its files or their folders has. */
#include "postgres.h"

#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "executor/spi.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/varlena.h"

#include "lake/field.h"
#include "lake/files.h"
#include "lake/options.h"
#include "lake/wrapper.h"

#define FOOTERS_AHEAD 16

typedef struct ColumnType
{
	Oid id;
	int32 typmod;
	bool is_guess; /* because only NULLs or empty lists have been seen */
} ColumnType;

typedef struct Inferred
{
	char *name;
	char *identifier;
	ColumnType type;
	int last_entry; /* the last file that had it as a field */
} Inferred;

static bool
widens_to(Oid narrow, Oid wide)
{
	return can_coerce_type(1, &narrow, &wide, COERCION_IMPLICIT);
}

/* Where files disagree, the column takes the wider type, or else text. */
static ColumnType
common_type(ColumnType a, ColumnType b)
{
	if (a.is_guess || b.is_guess)
		return a.is_guess && (!b.is_guess || a.id == TEXTOID) ? b : a;
	if (a.id == b.id)
		return (ColumnType){a.id, a.typmod == b.typmod ? a.typmod : -1, false};
	Oid wider = widens_to(b.id, a.id) ? a.id : widens_to(a.id, b.id) ? b.id : TEXTOID;

	/* PostgreSQL also counts real as wider than the exact types, whose digits it would lose. */
	return (ColumnType){wider == FLOAT4OID        ? FLOAT8OID
						: wider == FLOAT4ARRAYOID ? FLOAT8ARRAYOID
												  : wider,
						-1, false};
}

static const char *
field_name(const ArrowSchema *field)
{
	return pg_any_to_server(field->name, (int) strlen(field->name), PG_UTF8);
}

static bool
has_field(const ArrowSchema *schema, const char *name)
{
	for (int i = 0; schema != NULL && i < schema->n_children; i++)
		if (strcmp(field_name(schema->children[i]), name) == 0)
			return true;
	return false;
}

/* Names that differ in case are one column's, unless `schema` has both. */
static Inferred *
note_column(List **columns, const char *name, ColumnType type, const ArrowSchema *schema)
{
	Inferred *column = NULL;
	ListCell *cell;

	foreach (cell, *columns)
	{
		Inferred *known = lfirst(cell);

		if (pg_strcasecmp(known->name, name) == 0 &&
			(strcmp(known->name, name) == 0 || (column == NULL && !has_field(schema, known->name))))
			column = known;
	}
	if (column == NULL)
	{
		*columns = lappend(*columns, column = palloc(sizeof(Inferred)));
		*column = (Inferred){.name = pstrdup(name), .type = type, .last_entry = -1};
	}
	column->type = common_type(column->type, type);
	return column;
}

static void
note_fields(List **columns, LakeFiles *files, int entry)
{
	const ArrowSchema *schema = lake->file_schema(files_open(files, entry));
	ErrorContextCallback context = file_error_context(files->entries[entry].path);

	error_context_stack = &context;
	for (int i = 0; i < schema->n_children; i++)
	{
		const ArrowSchema *field = schema->children[i];
		const ArrowSchema *element =
			field_of(field).kind == FIELD_LIST ? field->children[0] : field;
		ColumnType type = {.is_guess = field_of(element).kind == FIELD_NULL};

		type.id = field_natural_type(field, &type.typmod);
		if (!OidIsValid(type.id))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("column \"%s\" has an unsupported type", field_name(field)),
					errhint("Use CREATE FOREIGN TABLE with the other columns."));
		Inferred *column = note_column(columns, field_name(field), type, schema);

		if (column->last_entry == entry && strcmp(column->name, field_name(field)) == 0)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("several columns are named \"%s\"", column->name),
					errhint("CREATE FOREIGN TABLE can read the first of them."));
		column->last_entry = entry;
	}
	error_context_stack = context.previous;
}

static Oid
type_of_text(const char *text)
{
	int year, month, day;
	char canonical[40];

	snprintf(canonical, sizeof(canonical), "%lld", strtoll(text, NULL, 10));
	if (strcmp(canonical, text) == 0 || (strlen(text) == 2 && strspn(text, "0123456789") == 2))
		return INT8OID;
	if (strlen(text) == 10 && text[7] == '-' && strspn(text, "0123456789-") == 10 &&
		sscanf(text, "%4d-%2d-%2d", &year, &month, &day) == 3 && year > 0 && month >= 1 &&
		month <= MONTHS_PER_YEAR && day >= 1 && day <= day_tab[isleap(year)][month - 1])
		return DATEOID;
	return TEXTOID;
}

static List *
infer_columns(LakeFiles *files)
{
	List *columns = NIL;
	ListCell *cell;

	for (int i = 0, expected = 0; i < files->count; i++)
	{
		for (; expected < Min(i + FOOTERS_AHEAD, files->count); expected++)
			lake->file_expect(files->store, expected);
		note_fields(&columns, files, i);
	}
	for (int i = 0; i < files->count; i++)
		foreach (cell, partition_values(files->entries[i].path))
		{
			DefElem *value = lfirst(cell);
			Oid type = value->arg != NULL ? type_of_text(defGetString(value)) : TEXTOID;

			note_column(&columns, value->defname, (ColumnType){type, -1, value->arg == NULL}, NULL);
		}
	return columns;
}

static bool
is_taken(const char *identifier, const Inferred *column, const List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
	{
		const Inferred *other = lfirst(cell);

		if (other != column &&
			strcmp(other->identifier != NULL ? other->identifier : other->name, identifier) == 0)
			return true;
	}
	return SystemAttributeByName(identifier) != NULL;
}

/* A file's name for a column may be empty, too long, or that of a system column. */
static char *
choose_identifier(const Inferred *column, const List *columns)
{
	const char *name = *column->name != '\0' ? column->name : "column";
	char *identifier = makeObjectName(name, NULL, NULL);

	for (int number = 1; is_taken(identifier, column, columns); number++)
		identifier = makeObjectName(name, NULL, psprintf("%d", number));
	return identifier;
}

static void
append_columns(StringInfo command, const List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
	{
		Inferred *column = lfirst(cell);

		column->identifier = choose_identifier(column, columns);
		appendStringInfo(command, "%s%s %s", foreach_current_index(cell) > 0 ? ", " : "",
						 quote_identifier(column->identifier),
						 format_type_with_typemod(column->type.id, column->type.typmod));
		if (strcmp(column->identifier, column->name) != 0)
			appendStringInfo(command, " OPTIONS (column_name %s)",
							 quote_literal_cstr(column->name));
	}
}

Datum
attach_files(PG_FUNCTION_ARGS)
{
	List *name = textToQualifiedNameList(PG_GETARG_TEXT_PP(0));
	const char *path = text_to_cstring(PG_GETARG_TEXT_PP(1));
	const char *server = NameStr(*PG_GETARG_NAME(2));
	StringInfo command = makeStringInfo();

	check_path(path, ROLE_PG_READ_SERVER_FILES);
	LakeFiles *files = files_connect(path, usable_server(server), InvalidOid);

	files_list(files);
	appendStringInfo(command, "CREATE FOREIGN TABLE %s (", NameListToQuotedString(name));
	append_columns(command, infer_columns(files));
	appendStringInfo(command, ") SERVER %s OPTIONS (path %s)", quote_identifier(server),
					 quote_literal_cstr(path));
	files_close(files);
	SPI_connect();
	SPI_execute(command->data, false, 0);
	SPI_finish();
	PG_RETURN_OID(RangeVarGetRelid(makeRangeVarFromNameList(name), NoLock, false));
}
