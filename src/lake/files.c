#include "postgres.h"

#include <dlfcn.h>
#include <unistd.h>

#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "bridge/engine.h"
#include "bridge/settings.h"
#include "lake/files.h"
#include "lake/options.h"
#include "runtime/crew.h"

const LakeLibrary *lake;

static void
load_library(void)
{
	void *library = dlopen(engine_lake_path, RTLD_NOW | RTLD_LOCAL);

	if (library == NULL || (lake = dlsym(library, LAKE_SYMBOL)) == NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("reading and writing files needs Apache Arrow, which this laser lacks"),
				errdetail_internal("%s", dlerror()),
				errhint("Run \"make deps && make && make install\" in laser's source, then SELECT "
						"laser.reload()."));
}

static void
checkpoint(void *unused)
{
	crew_checkpoint();
}

/* It must return, so on the backend's thread it only looks. */
static bool
is_cancelled(void)
{
	Failure failure;

	return gettid() == MyProcPid ? QueryCancelPending || ProcDiePending
								 : !attempt(checkpoint, NULL, &failure);
}

static void
report(void *argument)
{
	const LakeError *error = argument;
	const char *code = error->sqlstate;

	CHECK_FOR_INTERRUPTS();
	ereport(ERROR, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
			errmsg_internal("%.*s",
							pg_encoding_verifymbstr(GetDatabaseEncoding(), error->message,
													(int) strlen(error->message)),
							error->message));
}

void
lake_raise(LakeError *error)
{
	on_backend(report, error);
	fail(SQLSTATE_CANCELED, "the query has ended");
}

static void
close_handles(void *argument)
{
	LakeFiles *files = argument;
	ListCell *cell;

	foreach (cell, files->groups)
		lake->group_close(lfirst(cell));
	lake->writer_close(files->writer);
	lake->file_close(files->file);
	lake->store_close(files->store);
}

LakeFiles *
files_connect(const char *path, Oid server)
{
	StoreOptions options = store_options(path, server);
	LakeError error;

	if (lake == NULL)
		load_library();
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "laser files", ALLOCSET_SMALL_SIZES);
	LakeFiles *files = MemoryContextAllocZero(context, sizeof(LakeFiles));
	MemoryContextCallback *callback = MemoryContextAlloc(context, sizeof(*callback));

	*callback = (MemoryContextCallback){.func = close_handles, .arg = files};
	MemoryContextRegisterResetCallback(context, callback);
	options.memory_limit = setting_memory_limit();
	options.is_cancelled = is_cancelled;
	files->context = context;
	if ((files->store = lake->store_open(&options, &error)) == NULL)
		lake_raise(&error);
	return files;
}

void
files_list(LakeFiles *files)
{
	LakeError error;

	if ((files->entries = lake->store_list(files->store, &files->count, &error)) == NULL)
		lake_raise(&error);
}

LakeFiles *
files_of_table(Relation relation)
{
	ForeignTable *table = GetForeignTable(RelationGetRelid(relation));
	LakeFiles *files = files_connect(option_value(table->options, "path"), table->serverid);

	files_list(files);
	return files;
}

void
files_close(LakeFiles *files)
{
	MemoryContextDelete(files->context);
}

LakeFile *
files_open(LakeFiles *files, int entry)
{
	LakeError error;

	if (files->file != NULL && files->file_entry == entry)
		return files->file;
	CHECK_FOR_INTERRUPTS();
	lake->file_close(files->file);
	files->file_entry = entry;
	if ((files->file = lake->file_open(files->store, entry, &error)) == NULL)
		lake_raise(&error);
	return files->file;
}

int
files_find_field(const LakeFiles *files, const char *column)
{
	const ArrowSchema *schema = lake->file_schema(files->file);
	const char *wanted = pg_server_to_any(column, (int) strlen(column), PG_UTF8);
	int found = -1;

	for (int i = 0; i < schema->n_children; i++)
	{
		const char *name = schema->children[i]->name;
		int length = pg_encoding_mbcliplen(PG_UTF8, name, (int) strlen(name), NAMEDATALEN - 1);

		if (length != (int) strlen(wanted))
			continue;
		if (strncmp(name, wanted, length) == 0)
			return i;
		if (found < 0 && pg_strncasecmp(name, wanted, length) == 0)
			found = i;
	}
	return found;
}

static char *
percent_decoded(const char *text, size_t length)
{
	char *decoded = palloc(length + 1);
	int count = 0;

	for (size_t i = 0; i < length; i++)
	{
		bool is_escape = text[i] == '%' && i + 2 < length && isxdigit((uint8) text[i + 1]) &&
						 isxdigit((uint8) text[i + 2]);

		decoded[count++] =
			is_escape ? (char) strtol((char[]){text[i + 1], text[i + 2], 0}, NULL, 16) : text[i];
		i += is_escape ? 2 : 0;
	}
	decoded[count] = '\0';
	return pg_any_to_server(decoded, count, PG_UTF8);
}

List *
partition_values(const char *path)
{
	List *values = NIL;

	for (const char *end; (end = strchr(path, '/')) != NULL; path = end + 1)
	{
		const char *equals = memchr(path, '=', end - path);

		if (equals == NULL || equals == path)
			continue;
		char *value = percent_decoded(equals + 1, end - equals - 1);
		bool is_null = strcmp(value, "__HIVE_DEFAULT_PARTITION__") == 0;

		values = lappend(values, makeDefElem(percent_decoded(path, equals - path),
											 is_null ? NULL : (Node *) makeString(value), -1));
	}
	return values;
}

DefElem *
find_partition_value(const List *values, const char *column)
{
	for (int i = list_length(values) - 1; i >= 0; i--)
		if (pg_strcasecmp(list_nth_node(DefElem, values, i)->defname, column) == 0)
			return list_nth(values, i);
	return NULL;
}
