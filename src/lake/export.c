/* Writes a query's result as a Parquet or ORC file. */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "lake/array_builder.h"
#include "lake/files.h"
#include "lake/options.h"
#include "lake/wrapper.h"

#define GROUP_ROWS 131072
#define GROUP_BYTES ((size_t) 64 << 20)

typedef struct Export
{
	DestReceiver receiver;
	LakeFiles *files;
	bool is_orc;
	ArrayBuilder *rows;
	MemoryContext scratch;
	int64 row_count;
	int pending_rows;
} Export;

static void
start_file(DestReceiver *receiver, int operation, TupleDesc descriptor)
{
	Export *self = (Export *) receiver;
	MemoryContext caller = MemoryContextSwitchTo(self->files->context);
	LakeError error;

	if (descriptor->natts == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the query has no column to export"));
	self->rows = row_builder_create(descriptor, self->is_orc);
	self->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "laser export", ALLOCSET_DEFAULT_SIZES);
	self->files->writer = lake->writer_open(self->files->store, array_builder_schema(self->rows),
											self->is_orc, &error);
	if (self->files->writer == NULL)
		lake_raise(&error);
	MemoryContextSwitchTo(caller);
}

static void
write_group(DestReceiver *receiver)
{
	Export *self = (Export *) receiver;
	LakeError error;

	if (self->pending_rows > 0 &&
		!lake->writer_add_group(self->files->writer, array_builder_take(self->rows), &error))
		lake_raise(&error);
	self->pending_rows = 0;
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *receiver)
{
	Export *self = (Export *) receiver;

	slot_getallattrs(slot);
	MemoryContext caller = MemoryContextSwitchTo(self->scratch);
	size_t size = row_builder_add(self->rows, slot->tts_values, slot->tts_isnull);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(self->scratch);
	self->row_count++;
	if (++self->pending_rows == GROUP_ROWS || size >= GROUP_BYTES)
		write_group(receiver);
	return true;
}

static void
run_query(const char *query, Export *self)
{
	SPI_connect();
	SPIPlanPtr plan = SPI_prepare(query, 0, NULL);

	if (plan == NULL || !SPI_is_cursor_plan(plan))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("only one query that returns rows can be exported"));
	SPI_execute_plan_extended(plan, &(SPIExecuteOptions){.dest = &self->receiver});
	SPI_finish();
}

Datum
export_query(PG_FUNCTION_ARGS)
{
	const char *path = text_to_cstring(PG_GETARG_TEXT_PP(1));
	const char *extension = strrchr(path, '.');
	Export self = {{receive_row, start_file, write_group, NULL, DestNone},
				   .is_orc = extension != NULL && pg_strcasecmp(extension, ".orc") == 0};
	LakeError error;

	check_path(path, ROLE_PG_WRITE_SERVER_FILES);
	if (!self.is_orc && (extension == NULL || pg_strcasecmp(extension, ".parquet") != 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("the path must end in .parquet or .orc"));
	self.files = files_connect(path, usable_server(NameStr(*PG_GETARG_NAME(2))), InvalidOid);
	run_query(text_to_cstring(PG_GETARG_TEXT_PP(0)), &self);
	if (self.rows == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the query has no column to export"));
	if (!lake->writer_finish(self.files->writer, &error))
		lake_raise(&error);
	files_close(self.files);
	PG_RETURN_INT64(self.row_count);
}
