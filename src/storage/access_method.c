#include "postgres.h"

#include "access/heaptoast.h"
#include "access/relation.h"
#include "catalog/pg_class.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_publication_namespace.h"
#include "catalog/pg_publication_rel.h"
#include "catalog/toasting.h"
#include "storage/smgr.h"

#include "storage/access_method.h"
#include "storage/deletion_cache.h"
#include "storage/fetch.h"
#include "storage/group_builder.h"
#include "storage/group_reader.h"
#include "storage/group_scan.h"
#include "storage/index_build.h"
#include "storage/modify.h"
#include "storage/refusals.h"
#include "storage/rewrite.h"
#include "storage/row_lock.h"
#include "storage/scan.h"
#include "storage/scan_protocols.h"
#include "storage/scan_tuning.h"
#include "storage/slot.h"
#include "storage/sorted_load.h"
#include "storage/vacuum.h"
#include "storage/writer.h"

/* The planner's own assumption for a table that has never been vacuumed. */
#define YOUNG_TABLE_PAGES 10

static const TupleTableSlotOps *
slot_callbacks(Relation relation)
{
	return &laser_slot_ops;
}

/* An empty file is an empty table, so heap's routines for whole files serve here too. */
static void
relation_set_new_filenode(Relation relation, const RelFileNode *file, char persistence,
						  TransactionId *frozen_xid, MultiXactId *oldest_multixact)
{
	writer_flush(relation);
	GetHeapamTableAmRoutine()->relation_set_new_filenode(relation, file, persistence, frozen_xid,
														 oldest_multixact);
}

static void
relation_nontransactional_truncate(Relation relation)
{
	writer_flush(relation);
	deletion_cache_forget_all();
	GetHeapamTableAmRoutine()->relation_nontransactional_truncate(relation);
}

static void
relation_copy_data(Relation relation, const RelFileNode *file)
{
	writer_flush(relation);
	GetHeapamTableAmRoutine()->relation_copy_data(relation, file);
}

static bool
relation_needs_toast_table(Relation relation)
{
	return false;
}

static void
relation_estimate_size(Relation relation, int32 *widths, BlockNumber *pages, double *rows,
					   double *all_visible_share)
{
	BlockNumber size = RelationGetNumberOfBlocks(relation);

	/* A plan that is cached now may be used when the table has grown. */
	*rows = 0;
	if (relation->rd_rel->reltuples < 0 && size < YOUNG_TABLE_PAGES)
		GetHeapamTableAmRoutine()->relation_estimate_size(relation, widths, pages, rows,
														  all_visible_share);
	*rows = Max(*rows, table_estimate_rows(relation));

	/* Old versions pile up between vacuums, so even a tiny table is better read by its index. */
	*pages = relation->rd_rel->relhasindex ? Max(size, YOUNG_TABLE_PAGES) : size;
	*all_visible_share = 0;
}

const TableAmRoutine laser_table_routine = {
	.type = T_TableAmRoutine,
	.slot_callbacks = slot_callbacks,

	.scan_begin = scan_begin,
	.scan_end = scan_end,
	.scan_rescan = scan_rescan,
	.scan_getnextslot = scan_getnextslot,
	.scan_set_tidrange = scan_set_tidrange,
	.scan_getnextslot_tidrange = scan_getnextslot,
	.parallelscan_estimate = parallelscan_estimate,
	.parallelscan_initialize = parallelscan_initialize,
	.parallelscan_reinitialize = parallelscan_reinitialize,
	.scan_bitmap_next_tuple =
		scan_bitmap_next_tuple BEFORE_18(.scan_bitmap_next_block = scan_bitmap_next_block),
	.scan_sample_next_block = scan_sample_next_block,
	.scan_sample_next_tuple = scan_sample_next_tuple,
	.scan_analyze_next_block = scan_analyze_next_block,
	.scan_analyze_next_tuple = scan_analyze_next_tuple,

	.index_fetch_begin = index_fetch_begin,
	.index_fetch_reset = index_fetch_reset,
	.index_fetch_end = index_fetch_end,
	.index_fetch_tuple = index_fetch_tuple,
	.index_delete_tuples = index_delete_tuples,
	.index_build_range_scan = index_build_range_scan,
	.index_validate_scan = index_validate_scan,

	.tuple_fetch_row_version = tuple_fetch_row_version,
	.tuple_tid_valid = tuple_tid_valid,
	.tuple_get_latest_tid = tuple_get_latest_tid,
	.tuple_satisfies_snapshot = tuple_satisfies_snapshot,

	.tuple_insert = tuple_insert,
	.tuple_insert_speculative = tuple_insert_speculative,
	.tuple_complete_speculative = tuple_complete_speculative,
	.multi_insert = multi_insert,
	.finish_bulk_insert = finish_bulk_insert,
	.tuple_delete = tuple_delete,
	.tuple_update = tuple_update,
	.tuple_lock = tuple_lock,

	.relation_set_new_filenode = relation_set_new_filenode,
	.relation_nontransactional_truncate = relation_nontransactional_truncate,
	.relation_copy_data = relation_copy_data,
	.relation_copy_for_cluster = relation_copy_for_cluster,
	.relation_vacuum = relation_vacuum,
	.relation_size = table_block_relation_size,
	.relation_needs_toast_table = relation_needs_toast_table,
	.relation_estimate_size = relation_estimate_size,
};

void
storage_xact_event(XactEvent event)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE ||
		event == XACT_EVENT_PARALLEL_PRE_COMMIT)
	{
		writers_flush_all();
		return;
	}
	note_plain_insert(InvalidCommandId);
	writers_end_transaction();
	builders_end_transaction();
	group_readers_end_transaction();
	deletion_cache_forget_own();
}

void
storage_subxact_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		writers_abort_subtransaction(subxact);
		deletion_cache_forget_own();
	}
	else if (event == SUBXACT_EVENT_PRE_COMMIT_SUB)
		sorted_loads_write((LoadFilter){.from_subtransaction = subxact});
}

void
storage_after_executor_start(QueryDesc *query)
{
	/* Parallel workers cannot read this process's buffered rows. */
	if (query->plannedstmt->parallelModeNeeded)
		writers_flush_all();
	if (query->operation == CMD_INSERT && !query->plannedstmt->hasReturning &&
		!query->plannedstmt->hasModifyingCTE)
		note_plain_insert(query->estate->es_output_cid);
	tune_scans(query->planstate);
}

void
storage_before_executor_end(QueryDesc *query)
{
	if (query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE)
		writers_flush_command(query->estate->es_output_cid);
}

void
storage_utility(const UtilityCall *call, void (*proceed)(const UtilityCall *call))
{
	bool is_copy = IsA(call->statement->utilityStmt, CopyStmt);
	CommandId cid = GetCurrentCommandId(false);

	proceed(call);
	if (is_copy)
		writers_flush_command(cid);
}

/* ALTER TABLE ... SET ACCESS METHOD shows itself by the copy that it creates. */
static void
watch_for_conversion(Oid new_relation)
{
	Relation copy = RelationIdGetRelation(new_relation);

	if (copy == NULL)
		return;
	Oid original =
		copy->rd_rel->relkind == RELKIND_TOASTVALUE ? InvalidOid : copy->rd_rel->relrewrite;
	bool to_laser = relation_is_laser(copy);

	RelationClose(copy);
	if (!OidIsValid(original))
		return;
	Relation table = relation_open(original, NoLock);

	if (to_laser && !relation_is_laser(table))
		refuse_published_conversion(table);

	/* PostgreSQL gives the copy a TOAST table only if the original has one. */
	if (!to_laser && relation_is_laser(table))
	{
		CommandCounterIncrement();
		NewHeapCreateToastTable(new_relation, (Datum) 0, AccessExclusiveLock, InvalidOid);
	}
	relation_close(table, NoLock);
}

void
storage_object_access(ObjectAccessType access, Oid class, Oid object)
{
	/* A rollback to a savepoint can bring the table back, and it must then have all its rows. */
	if (access == OAT_DROP && class == RelationRelationId && IsSubTransaction())
		writer_flush_table(object);
	if (access != OAT_POST_CREATE)
		return;
	if (class == PublicationRelationId || class == PublicationRelRelationId ||
		class == PublicationNamespaceRelationId)
		refuse_published_tables();
	else if (class == RelationRelationId)
		watch_for_conversion(object);
}
