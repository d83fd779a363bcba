/* Creates a foreign table with every column that any of its files or their folders has. */
#include "postgres.h"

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

typedef struct Inferred
{
	char *name;
	Oid type; /* InvalidOid while only NULLs have been seen */
	int32 typmod;
} Inferred;

static bool
widens_to(Oid narrow, Oid wide)
{
	return can_coerce_type(1, &narrow, &wide, COERCION_IMPLICIT);
}

/* Where files disagree, the column takes the wider type, or else text. */
static List *
note_column(List *columns, const char *name, Oid type, int32 typmod)
{
	char *clipped = pnstrdup(name, pg_mbcliplen(name, (int) strlen(name), NAMEDATALEN - 1));
	Inferred *column = NULL;
	ListCell *cell;

	foreach (cell, columns)
		if (strcmp(((Inferred *) lfirst(cell))->name, clipped) == 0)
			column = lfirst(cell);
	if (column == NULL)
	{
		columns = lappend(columns, column = palloc0(sizeof(Inferred)));
		column->name = clipped;
	}
	if (!OidIsValid(column->type))
		*column = (Inferred){column->name, type, typmod};
	else if (OidIsValid(type) && (type != column->type || typmod != column->typmod))
		*column = (Inferred){column->name,
							 widens_to(type, column->type)   ? column->type
							 : widens_to(column->type, type) ? type
															 : TEXTOID,
							 -1};
	return columns;
}

static List *
note_fields(List *columns, const ArrowSchema *schema, const char *path)
{
	for (int i = 0; i < schema->n_children; i++)
	{
		const ArrowSchema *field = schema->children[i];
		const char *name = pg_any_to_server(field->name, (int) strlen(field->name), PG_UTF8);
		int32 typmod;
		Oid type = field_natural_type(field, &typmod);

		if (!OidIsValid(type) || *name == '\0')
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("column \"%s\" of file \"%s\" has no name or an unsupported type", name,
						   path),
					errhint("Use CREATE FOREIGN TABLE with the other columns."));
		columns = note_column(columns, name, field_of(field).kind == FIELD_NULL ? InvalidOid : type,
							  typmod);
	}
	return columns;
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

	for (int i = 0; i < files->count; i++)
		columns =
			note_fields(columns, lake->file_schema(files_open(files, i)), files->entries[i].path);
	for (int i = 0; i < files->count; i++)
		foreach (cell, partition_values(files->entries[i].path))
		{
			DefElem *value = lfirst(cell);

			columns = note_column(
				columns, value->defname,
				value->arg != NULL ? type_of_text(defGetString(value)) : InvalidOid, -1);
		}
	return columns;
}

Datum
attach_files(PG_FUNCTION_ARGS)
{
	List *name = textToQualifiedNameList(PG_GETARG_TEXT_PP(0));
	const char *path = text_to_cstring(PG_GETARG_TEXT_PP(1));
	const char *server = NameStr(*PG_GETARG_NAME(2));
	StringInfo command = makeStringInfo();
	ListCell *cell;

	check_path(path, ROLE_PG_READ_SERVER_FILES);
	LakeFiles *files = files_connect(path, usable_server(server));

	files_list(files);
	appendStringInfo(command, "CREATE FOREIGN TABLE %s (", NameListToQuotedString(name));
	foreach (cell, infer_columns(files))
	{
		const Inferred *column = lfirst(cell);

		appendStringInfo(command, "%s%s %s", foreach_current_index(cell) > 0 ? ", " : "",
						 quote_identifier(column->name),
						 format_type_with_typemod(OidIsValid(column->type) ? column->type : TEXTOID,
												  column->typmod));
	}
	appendStringInfo(command, ") SERVER %s OPTIONS (path %s)", quote_identifier(server),
					 quote_literal_cstr(path));
	files_close(files);
	SPI_connect();
	SPI_execute(command->data, false, 0);
	SPI_finish();
	PG_RETURN_OID(RangeVarGetRelid(makeRangeVarFromNameList(name), NoLock, false));
}
