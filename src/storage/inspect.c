#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaddress.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "storage/group_reader.h"
#include "storage/group_scan.h"
#include "storage/inspect.h"
#include "storage/scan.h"
#include "storage/writer.h"

void
require_laser_table(Relation relation)
{
	if (!relation_is_laser(relation))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not a laser table", RelationGetRelationName(relation)));
}

Relation
inspection_begin(FunctionCallInfo fcinfo)
{
	Oid table = PG_GETARG_OID(0);
	AclResult access = pg_class_aclcheck(table, GetUserId(), ACL_SELECT);

	if (access != ACLCHECK_OK)
		aclcheck_error(access, get_relkind_objtype(get_rel_relkind(table)), get_rel_name(table));
	Relation relation = relation_open(table, AccessShareLock);

	require_laser_table(relation);
	if (RELATION_IS_OTHER_TEMP(relation) ||
		(RecoveryInProgress() && !RelationIsPermanent(relation)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the storage of \"%s\" cannot be read from this session",
					   RelationGetRelationName(relation)));
	if (check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("row security hides the storage of \"%s\"", RelationGetRelationName(relation)));
	InitMaterializedSRF(fcinfo, 0);
	writer_flush(relation);
	return relation;
}

void
inspection_add_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls)
{
	const ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
}

static void
count_rows(Relation relation, const RowGroup *group, int *stored, int *visible)
{
	RowRange range;

	for (RowNumber block = group_next_block(relation, group, 0); block < group->end;
		 block = group_next_block(relation, group, block + ROWS_PER_BLOCK))
	{
		CHECK_FOR_INTERRUPTS();
		row_range_load(&range, relation, group, block, block + ROWS_PER_BLOCK);
		for (RowNumber first = block; first < block + ROWS_PER_BLOCK; first += WINDOW_ROWS)
		{
			*stored += __builtin_popcountll(range.windows[window_in_block(first)].rows);
			*visible += __builtin_popcountll(
				row_range_visible(&range, relation, first, PG_UINT64_MAX, GetActiveSnapshot()));
		}
		row_range_release(&range);
	}
}

Datum
show_row_groups(PG_FUNCTION_ARGS)
{
	static const char *const layouts[] = {
		[GROUP_ROWS] = "rows", [GROUP_RESERVED] = "reserved", [GROUP_SEALED] = "columns"};
	Relation relation = inspection_begin(fcinfo);
	GroupList list = directory_list(relation);

	for (const RowGroup *group = list.groups; group < list.groups + list.count; group++)
	{
		ItemPointerData first = row_to_tid(group_first(group));
		int stored = 0;
		int visible = 0;

		if (group->kind != GROUP_RESERVED)
			count_rows(relation, group, &stored, &visible);
		Datum values[] = {
			PointerGetDatum(&first),     CStringGetTextDatum(layouts[group->kind]),
			Int32GetDatum(stored),       Int32GetDatum(visible),
			Int64GetDatum(group->block), Int64GetDatum((int64) group->page_count * BLCKSZ)};
		bool nulls[lengthof(values)] = {[4] = group->kind == GROUP_RESERVED};

		inspection_add_row(fcinfo, values, nulls);
	}
	relation_close(relation, AccessShareLock);
	PG_RETURN_VOID();
}

typedef struct ColumnTotals
{
	List *encodings; /* their names */
	int64 chunks;
	int64 bytes;
	int64 nulls;
} ColumnTotals;

static List *
add_name(List *names, const char *name)
{
	ListCell *cell;

	foreach (cell, names)
		if (strcmp(lfirst(cell), name) == 0)
			return names;
	return lappend(names, pstrdup(name));
}

static ColumnTotals
total_column(Relation relation, GroupList list, int column, Arena *scratch)
{
	ColumnTotals totals = {0};

	for (const RowGroup *group = list.groups; group < list.groups + list.count; group++)
	{
		if (group->kind != GROUP_SEALED ||
			(uint32) column >= group_read_header(relation, group).column_count)
			continue;
		ChunkEntry entry = group_read_entry(relation, group, column);
		const char *name = chunk_encoding_name(group_open_chunk(relation, group, &entry, scratch));

		totals.encodings = add_name(totals.encodings, name);
		totals.chunks++;
		totals.bytes += entry.size;
		totals.nulls += entry.null_count;
		arena_reset(scratch);
	}
	return totals;
}

Datum
show_column_stats(PG_FUNCTION_ARGS)
{
	Relation relation = inspection_begin(fcinfo);
	GroupList list = directory_list(relation);
	Arena scratch = {.pool = pool_create_in(CurrentMemoryContext, SIZE_MAX)};

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(relation), i);

		if (attribute->attisdropped)
			continue;
		ColumnTotals totals = total_column(relation, list, i, &scratch);
		double distinct = table_estimate_column(relation, attribute->attnum).distinct;
		Datum values[] = {NameGetDatum(&attribute->attname),
						  PointerGetDatum(strlist_to_textarray(totals.encodings)),
						  Int64GetDatum(totals.chunks),
						  Int64GetDatum(totals.bytes),
						  Int64GetDatum(totals.nulls),
						  Int64GetDatum((int64) distinct)};
		bool nulls[lengthof(values)] = {0};

		inspection_add_row(fcinfo, values, nulls);
	}
	relation_close(relation, AccessShareLock);
	PG_RETURN_VOID();
}
