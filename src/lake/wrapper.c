/* The stock executor's way to the files: it reads the engine's morsels, a row at a time. */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "common/pg_prng.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "bridge/explain.h"
#include "bridge/settings.h"
#include "lake/estimates.h"
#include "lake/exclusion.h"
#include "lake/options.h"
#include "lake/source.h"
#include "lake/wrapper.h"

typedef struct RowCursor
{
	Relation relation;
	const Scan *plan; /* NULL for ANALYZE */
	EState *estate;
	LakeFiles *files;      /* listed when the first row is wanted */
	MemoryContext context; /* of one pass over the files */
	int column_count;
	AttrNumber *attributes;
	ValueType *types;
	MorselSource *source;
	MemoryPool *pool;
	Morsel morsel;
	uint32 row;
	int64 groups_read;
	int64 groups_skipped;
	atomic_ullong bytes_read;
} RowCursor;

bool
relation_is_lake(Relation relation)
{
	return relation->rd_rel->relkind == RELKIND_FOREIGN_TABLE &&
		   is_lake_server(GetForeignServerIdByRelId(RelationGetRelid(relation)));
}

/* `wanted` is as pull_varattnos() makes it. */
static RowCursor *
cursor_create(Relation relation, const Bitmapset *wanted)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	RowCursor *cursor = palloc0(sizeof(RowCursor));

	cursor->relation = relation;
	cursor->context =
		AllocSetContextCreate(CurrentMemoryContext, "laser foreign scan", ALLOCSET_DEFAULT_SIZES);
	cursor->attributes = palloc(descriptor->natts * sizeof(AttrNumber));
	cursor->types = palloc(descriptor->natts * sizeof(ValueType));
	for (int i = 0; i < descriptor->natts; i++)
	{
		if (TupleDescAttr(descriptor, i)->attisdropped ||
			(!bms_is_member(-FirstLowInvalidHeapAttributeNumber, wanted) &&
			 !bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, wanted)))
			continue;
		cursor->attributes[cursor->column_count] = (AttrNumber) (i + 1);
		cursor->types[cursor->column_count++] =
			value_type_of(TupleDescAttr(descriptor, i)->atttypid);
	}
	return cursor;
}

static void
cursor_rewind(RowCursor *cursor)
{
	MemoryContextReset(cursor->context);
	cursor->source = NULL;
	cursor->morsel = (Morsel){0};
	cursor->row = 0;
}

static bool
cursor_may_pass(void *argument, Morsel *morsel)
{
	const RowCursor *cursor = argument;
	List *constraints = NIL;

	if (cursor->plan == NULL || cursor->plan->plan.qual == NIL)
		return true;
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "laser exclusion", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int i = 0; i < cursor->column_count; i++)
	{
		Form_pg_attribute column =
			TupleDescAttr(RelationGetDescr(cursor->relation), cursor->attributes[i] - 1);
		Var *var = makeVar((int) cursor->plan->scanrelid, column->attnum, column->atttypid,
						   column->atttypmod, column->attcollation, 0);

		constraints = list_concat(constraints, column_constraints(var, &morsel->columns[i]));
	}
	bool is_excluded = predicate_refuted_by(constraints, cursor->plan->plan.qual, false);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return !is_excluded;
}

static bool
cursor_next_group(RowCursor *cursor)
{
	Morsel *morsel = &cursor->morsel;

	if (cursor->files == NULL)
		cursor->files = files_of_scan(cursor->estate, cursor->plan->scanrelid);
	if (cursor->source == NULL)
	{
		cursor->pool = pool_create_in(cursor->context, setting_memory_limit());
		cursor->source = lake_source_create(cursor->relation, cursor->files, cursor->column_count,
											cursor->attributes, 0, &cursor->bytes_read);
		cursor->source->may_pass = cursor_may_pass;
		cursor->source->scan = cursor;
	}
	if (morsel->source_state != NULL)
		cursor->source->release(cursor->source, morsel);
	for (;; cursor->groups_skipped++)
	{
		arena_release(&morsel->arena);
		*morsel = (Morsel){.arena.pool = cursor->pool};
		morsel->columns = arena_new(&morsel->arena, MorselColumn, cursor->column_count);
		if (!cursor->source->next(cursor->source, morsel))
			return false;
		if (cursor_may_pass(cursor, morsel))
			break;
	}
	cursor->source->load(cursor->source, morsel);
	cursor->groups_read++;
	return true;
}

static bool
cursor_advance(RowCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	bool found = true;

	for (cursor->row++; found && cursor->row >= cursor->morsel.row_count; cursor->row = 0)
	{
		CHECK_FOR_INTERRUPTS();
		found = cursor->morsel.has_more || cursor_next_group(cursor);
		if (found)
			cursor->source->unpack(cursor->source, &cursor->morsel);
		else
			cursor->morsel.row_count = 0;
	}
	MemoryContextSwitchTo(caller);
	return found;
}

static void
cursor_read(const RowCursor *cursor, Datum *values, bool *nulls)
{
	memset(nulls, true, RelationGetNumberOfAttributes(cursor->relation));
	for (int i = 0; i < cursor->column_count; i++)
	{
		const MorselColumn *column = &cursor->morsel.columns[i];
		int row = column->form == COLUMN_CONSTANT ? 0 : (int) cursor->row;
		int place = cursor->attributes[i] - 1;

		nulls[place] = vector_is_null(&column->flat, row);
		if (!nulls[place])
			values[place] = value_to_datum(cursor->types[i],
										   vector_value(&column->flat, cursor->types[i].kind, row));
	}
}

static void
estimate_size(PlannerInfo *planner, RelOptInfo *scan, Oid table)
{
	Relation relation = table_open(table, NoLock);
	LakeFiles *files = files_of_table(relation, scan->userid);

	scan->tuples = files_estimate_rows(files);
	scan->pages = (BlockNumber) Min(files_total_size(files) / BLCKSZ + 1, MaxBlockNumber);
	scan->rows =
		clamp_row_est(scan->tuples *
					  clauselist_selectivity(planner, scan->baserestrictinfo, 0, JOIN_INNER, NULL));
	files_close(files);
	table_close(relation, NoLock);
}

static void
add_paths(PlannerInfo *planner, RelOptInfo *scan, Oid table)
{
	Cost startup = scan->baserestrictcost.startup;
	Cost total = startup + seq_page_cost * scan->pages +
				 (cpu_tuple_cost + scan->baserestrictcost.per_tuple) * scan->tuples;

	add_path(scan, (Path *) create_foreignscan_path(planner, scan, NULL, scan->rows SINCE_18(0),
													startup, total, NIL, scan->lateral_relids, NULL,
													NIL SINCE_17(NIL)));
}

/* The target list may name every column, so the wanted ones are noted here. */
static ForeignScan *
make_plan(PlannerInfo *planner, RelOptInfo *scan, Oid table, ForeignPath *path, List *targets,
		  List *clauses, Plan *outer)
{
	List *conditions = extract_actual_clauses(clauses, false);
	Bitmapset *wanted = NULL;
	List *members = NIL;

	pull_varattnos((Node *) scan->reltarget->exprs, scan->relid, &wanted);
	pull_varattnos((Node *) conditions, scan->relid, &wanted);
	for (int member = -1; (member = bms_next_member(wanted, member)) >= 0;)
		members = lappend_int(members, member);
	return make_foreignscan(targets, conditions, scan->relid, NIL, members, NIL, NIL, outer);
}

static void
begin_scan(ForeignScanState *state, int flags)
{
	Bitmapset *wanted = NULL;
	ListCell *cell;

	foreach (cell, castNode(ForeignScan, state->ss.ps.plan)->fdw_private)
		wanted = bms_add_member(wanted, lfirst_int(cell));
	RowCursor *cursor = cursor_create(state->ss.ss_currentRelation, wanted);

	cursor->plan = (const Scan *) state->ss.ps.plan;
	cursor->estate = state->ss.ps.state;
	state->fdw_state = cursor;
}

static TupleTableSlot *
next_row(ForeignScanState *state)
{
	TupleTableSlot *slot = ExecClearTuple(state->ss.ss_ScanTupleSlot);

	if (!cursor_advance(state->fdw_state))
		return slot;
	cursor_read(state->fdw_state, slot->tts_values, slot->tts_isnull);
	return ExecStoreVirtualTuple(slot);
}

static void
rewind_scan(ForeignScanState *state)
{
	cursor_rewind(state->fdw_state);
}

static void
explain_scan(ForeignScanState *state, ExplainState *explain)
{
	const RowCursor *cursor = state->fdw_state;

	if (!explain->analyze)
		return;
	ExplainPropertyInteger("Row Groups Read", NULL, cursor->groups_read, explain);
	ExplainPropertyInteger("Row Groups Skipped", NULL, cursor->groups_skipped, explain);
	ExplainPropertyUInteger("Bytes Read", NULL, cursor->bytes_read, explain);
}

static int
sample_rows(Relation relation, int log_level, HeapTuple *rows, int wanted, double *total,
			double *dead)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	RowCursor *cursor =
		cursor_create(relation, bms_make_singleton(-FirstLowInvalidHeapAttributeNumber));
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "laser sample", ALLOCSET_DEFAULT_SIZES);
	Datum *values = palloc(descriptor->natts * sizeof(Datum));
	bool *nulls = palloc(descriptor->natts * sizeof(bool));

	cursor->files = files_of_table(relation, InvalidOid);
	for (*total = *dead = 0; cursor_advance(cursor); ++*total)
	{
		double place =
			*total < wanted ? *total : (*total + 1) * pg_prng_double(&pg_global_prng_state);

		if (place >= wanted)
			continue;
		if (*total >= wanted)
			heap_freetuple(rows[(int) place]);
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		cursor_read(cursor, values, nulls);
		MemoryContextSwitchTo(caller);
		rows[(int) place] = heap_form_tuple(descriptor, values, nulls);
		MemoryContextReset(scratch);
	}
	cursor_rewind(cursor);
	files_close(cursor->files);
	return (int) Min(*total, wanted);
}

static bool
start_analyze(Relation relation, AcquireSampleRowsFunc *sampler, BlockNumber *pages)
{
	LakeFiles *files = files_of_table(relation, InvalidOid);

	*sampler = sample_rows;
	*pages = (BlockNumber) Min(files_total_size(files) / BLCKSZ + 1, MaxBlockNumber);
	files_close(files);
	return true;
}

Datum
handle_lake_wrapper(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = makeNode(FdwRoutine);

	routine->GetForeignRelSize = estimate_size;
	routine->GetForeignPaths = add_paths;
	routine->GetForeignPlan = make_plan;
	routine->BeginForeignScan = begin_scan;
	routine->IterateForeignScan = next_row;
	routine->ReScanForeignScan = rewind_scan;
	routine->EndForeignScan = rewind_scan;
	routine->ExplainForeignScan = explain_scan;
	routine->AnalyzeForeignTable = start_analyze;
	PG_RETURN_POINTER(routine);
}
