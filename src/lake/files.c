#include "postgres.h"

#include <dlfcn.h>
#include <unistd.h>

#include "executor/executor.h"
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

static dlist_head shared_files = DLIST_STATIC_INIT(shared_files);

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

	if (files->query != NULL)
		dlist_delete(&files->link);
	lake->writer_close(files->writer);
	lake->file_close(files->file);
	lake->store_close(files->store);
}

LakeFiles *
files_connect(const char *path, Oid server, Oid user)
{
	StoreOptions options = store_options(path, server, user);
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
files_of_table(Relation relation, Oid user)
{
	ForeignTable *table = GetForeignTable(RelationGetRelid(relation));
	LakeFiles *files = files_connect(option_value(table->options, "path"), table->serverid, user);

	files_list(files);
	return files;
}

LakeFiles *
files_of_scan(EState *estate, Index table)
{
	Relation relation = ExecOpenScanRelation(estate, table, estate->es_top_eflags);
	MemoryContext query = estate->es_query_cxt;
	Oid user = scanning_user(estate, table);
	dlist_iter cursor;

	dlist_foreach(cursor, &shared_files)
	{
		LakeFiles *known = dlist_container(LakeFiles, link, cursor.cur);

		if (known->query == query && known->table == RelationGetRelid(relation) &&
			known->user == user)
			return known;
	}
	MemoryContext caller = MemoryContextSwitchTo(query);
	LakeFiles *files = files_of_table(relation, user);

	MemoryContextSwitchTo(caller);
	files->query = query;
	files->table = RelationGetRelid(relation);
	files->user = user;
	dlist_push_head(&shared_files, &files->link);
	return files;
}

void
files_close(LakeFiles *files)
{
	MemoryContextDelete(files->context);
}

static LakeFile *
open_entry(LakeFiles *files, int entry, LakeError *error)
{
	if (files->file != NULL && files->file_entry == entry)
		return files->file;
	CHECK_FOR_INTERRUPTS();
	lake->file_close(files->file);
	files->file_entry = entry;
	return files->file = lake->file_open(files->store, entry, error);
}

LakeFile *
files_open(LakeFiles *files, int entry)
{
	LakeError error;

	if (open_entry(files, entry, &error) == NULL)
		lake_raise(&error);
	return files->file;
}

LakeFile *
files_try_open(LakeFiles *files, int entry)
{
	LakeError ignored;

	files->has_bad_file = files->has_bad_file || open_entry(files, entry, &ignored) == NULL;
	CHECK_FOR_INTERRUPTS();
	return files->has_bad_file ? NULL : files->file;
}

/* A name in another case, or one that is cut as an identifier is, and that is no other column's. */
static bool
is_variant(const char *name, const char *wanted, const Target *column)
{
	size_t length = strlen(wanted);
	ListCell *cell;

	if (pg_strncasecmp(name, wanted, length) != 0 ||
		(name[length] != '\0' &&
		 pg_encoding_mbcliplen(PG_UTF8, name, (int) strlen(name), NAMEDATALEN - 1) != (int) length))
		return false;
	foreach (cell, column->namesakes)
		if (strcmp(name, pg_server_to_any(lfirst(cell), (int) strlen(lfirst(cell)), PG_UTF8)) == 0)
			return false;
	return true;
}

int
files_find_field(const LakeFiles *files, const Target *column)
{
	const ArrowSchema *schema = lake->file_schema(files->file);
	const char *wanted =
		pg_server_to_any(column->name_in_file, (int) strlen(column->name_in_file), PG_UTF8);

	for (int i = 0; i < schema->n_children; i++)
		if (strcmp(schema->children[i]->name, wanted) == 0)
			return i;
	for (int i = 0; i < schema->n_children; i++)
		if (is_variant(schema->children[i]->name, wanted, column))
			return i;
	return -1;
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

/* A path need not be valid text. */
static void
name_path(void *path)
{
	errcontext("file \"%.*s\"",
			   pg_encoding_verifymbstr(GetDatabaseEncoding(), path, (int) strlen(path)),
			   (const char *) path);
}

ErrorContextCallback
file_error_context(const char *path)
{
	return (ErrorContextCallback){error_context_stack, name_path, unconstify(char *, path)};
}

List *
partition_values(const char *path)
{
	ErrorContextCallback context = file_error_context(path);
	List *values = NIL;

	error_context_stack = &context;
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
	error_context_stack = context.previous;
	return values;
}

DefElem *
find_partition_value(const List *values, const Target *column)
{
	for (int i = list_length(values) - 1; i >= 0; i--)
	{
		const char *key = list_nth_node(DefElem, values, i)->defname;

		if (column->namesakes != NIL ? strcmp(key, column->name_in_file) == 0
									 : pg_strcasecmp(key, column->name_in_file) == 0)
			return list_nth(values, i);
	}
	return NULL;
}
