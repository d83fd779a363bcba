/*
 * Each step leaves a valid table after every WAL record, so vacuum may be cancelled or crash at any
 * point. Rows keep their numbers and marks are found by number, so no step races with a writer.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/multixact.h"
#include "commands/progress.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/procarray.h"

#include "storage/subtransaction.h"
#include "storage/group_reader.h"
#include "storage/group_scan.h"
#include "storage/metapage.h"
#include "storage/vacuum.h"

/* Autovacuum leaves the indexes alone while fewer than one entry in this many is dead. */
#define INDEX_GARBAGE_SHARE 50

/* Consecutive windows in each of which the same rows are kept. */
typedef struct KeptRun
{
	RowNumber first;
	RowNumber end;
	uint64 rows;
} KeptRun;

typedef struct Survey
{
	RowNumber end; /* later rows were numbered after the survey began */
	KeptRun *runs;
	size_t run_count;
	size_t run_capacity;
	TransactionId newest; /* of the transactions that will be frozen or folded */
	int64 live;
	int64 recently_dead;
	int64 removable;
	bool has_aborted_group;
} Survey;

void
vacuum_warn_standbys(Vacuum *vacuum, TransactionId xid)
{
	if (!TransactionIdIsNormal(xid) || TransactionIdPrecedesOrEquals(xid, vacuum->conflict))
		return;
	FullTransactionId next = ReadNextFullTransactionId();

	log_standby_conflict(vacuum->relation,
						 FullTransactionIdFromU64(U64FromFullTransactionId(next) -
												  (XidFromFullTransactionId(next) - xid)));
	vacuum->conflict = xid;
}

bool
vacuum_all_see(const Vacuum *vacuum, TransactionId xid)
{
	return TransactionIdPrecedes(xid, vacuum->horizon) && xact_state(xid) == XACT_COMMITTED;
}

bool
vacuum_can_remove(const Vacuum *vacuum, const Row *row)
{
	XactState state;

	if (xact_state(row->stamp.xid) == XACT_ABORTED)
		return true;
	const Mark *deleter = row_deleter(row, &state);

	return deleter != NULL &&
		   (deleter->action == MARK_DEAD || vacuum_all_see(vacuum, deleter->xid));
}

static void
keep_rows(Survey *survey, RowNumber first, RowNumber end, uint64 rows)
{
	KeptRun *last = survey->run_count == 0 ? NULL : &survey->runs[survey->run_count - 1];

	if (rows == 0)
		return;
	if (last != NULL && last->end == first && last->rows == rows)
	{
		last->end = end;
		return;
	}
	if (survey->run_count == survey->run_capacity)
	{
		survey->run_capacity *= 2;
		survey->runs = repalloc_huge(survey->runs, survey->run_capacity * sizeof(KeptRun));
	}
	survey->runs[survey->run_count++] = (KeptRun){first, end, rows};
}

static void
note_finished(const Vacuum *vacuum, Survey *survey, TransactionId xid)
{
	if (TransactionIdFollows(xid, survey->newest) && vacuum_all_see(vacuum, xid))
		survey->newest = xid;
}

/* Returns whether the row is kept. */
static bool
survey_row(const Vacuum *vacuum, Survey *survey, const Row *row)
{
	XactState state;
	const Mark *deleter = row_deleter(row, &state);
	bool was_dead = deleter != NULL && deleter->action == MARK_DEAD;

	note_finished(vacuum, survey, row->stamp.xid);
	if (deleter != NULL && !was_dead)
		note_finished(vacuum, survey, deleter->xid);
	if (vacuum_can_remove(vacuum, row))
	{
		survey->removable += !was_dead;
		return false;
	}
	if (deleter != NULL && state == XACT_COMMITTED)
		survey->recently_dead++;
	else
		survey->live += xact_state(row->stamp.xid) == XACT_COMMITTED;
	return true;
}

/* Returns how many of the window's rows are kept. */
static uint32
survey_window(const Vacuum *vacuum, Survey *survey, const RowRange *range, RowNumber first,
			  bool all_live)
{
	uint64 present = range->windows[window_in_block(first)].rows;
	uint64 unsure = all_live ? 0 : present;
	MarkList marks = range->window_marks[window_in_block(first)];
	uint64 removed = 0;
	Row row;

	for (int i = 0; i < marks.count; i++)
		unsure |= marks.marks[i].rows & present;
	survey->live += __builtin_popcountll(present & ~unsure);
	for (; unsure != 0; unsure &= unsure - 1)
		if (row_range_get(range, first + __builtin_ctzll(unsure), &row) &&
			!survey_row(vacuum, survey, &row))
			removed |= row_bit(row.number);

	/* A page of rows may yet get more. */
	keep_rows(survey, first, first + WINDOW_ROWS,
			  range->group.kind == GROUP_ROWS ? ~removed : present & ~removed);
	return __builtin_popcountll(present & ~removed);
}

static uint32
survey_group(const Vacuum *vacuum, Survey *survey, const RowGroup *group)
{
	Relation relation = vacuum->relation;
	XactState state = xact_state(group->stamp.xid);
	uint32 kept = 0;
	RowRange range;

	if (group->kind != GROUP_ROWS && state == XACT_ABORTED)
	{
		survey->has_aborted_group = true;
		survey->removable += group->row_count;
		return 0;
	}
	if (group->kind == GROUP_RESERVED)
	{
		keep_rows(survey, group_first(group), group->end, PG_UINT64_MAX);
		return 0;
	}
	note_finished(vacuum, survey, group->stamp.xid);
	for (RowNumber block = group_next_block(relation, group, 0); block < group->end;
		 block = group_next_block(relation, group, block + ROWS_PER_BLOCK))
	{
		vacuum_delay_point(ONLY_IN_18(false));
		row_range_load(&range, relation, group, block, block + ROWS_PER_BLOCK);
		for (RowNumber first = block; first < block + ROWS_PER_BLOCK; first += WINDOW_ROWS)
			kept += survey_window(vacuum, survey, &range, first,
								  group->kind == GROUP_SEALED && state == XACT_COMMITTED);
		row_range_release(&range);
	}
	group_reader_forget(relation, group);
	return kept;
}

static void
survey_table(Vacuum *vacuum, Survey *survey)
{
	Relation relation = vacuum->relation;
	TableState state;
	int64 blocks = 0;

	/* Under the latch, every number that has been given out is in the directory. */
	layout_latch(relation);
	table_state_read(relation, &state);
	vacuum->list = directory_list(relation);
	double estimate = table_estimate_rows(relation);

	layout_unlatch(relation);
	directory_tidy(relation, &vacuum->list);
	*survey = (Survey){.end = state.next_row, .runs = palloc(sizeof(KeptRun)), .run_capacity = 1};
	vacuum->kept_rows = palloc(vacuum->list.count * sizeof(uint32));
	pgstat_progress_update_param(PROGRESS_VACUUM_PHASE, PROGRESS_VACUUM_PHASE_SCAN_HEAP);
	vacuum->block_count = state.block_count;
	pgstat_progress_update_param(PROGRESS_VACUUM_TOTAL_HEAP_BLKS, state.block_count);
	for (int i = 0; i < vacuum->list.count; i++)
	{
		vacuum->kept_rows[i] = survey_group(vacuum, survey, &vacuum->list.groups[i]);
		blocks += vacuum->list.groups[i].page_count;
		pgstat_progress_update_param(PROGRESS_VACUUM_HEAP_BLKS_SCANNED, blocks);
	}
	pgstat_progress_update_param(PROGRESS_VACUUM_HEAP_BLKS_SCANNED, state.block_count);
	if (survey->live != (int64) estimate || survey->removable > 0)
		table_count_rows(relation, survey->live - (int64) estimate);

	/* Indexes forget a removed row without WAL, so no crash may undo its deleter's commit. */
	if (survey->removable > 0)
		edits_flush(relation);
}

static bool
is_garbage(ItemPointer tid, void *argument)
{
	const Survey *survey = argument;
	RowNumber row = row_from_tid(tid);
	size_t low = 0;
	size_t high = survey->run_count;

	while (low < high)
	{
		size_t middle = (low + high) / 2;
		const KeptRun *run = &survey->runs[middle];

		if (row < run->first)
			high = middle;
		else if (row >= run->end)
			low = middle + 1;
		else
			return !(run->rows & row_bit(row));
	}
	return row < survey->end;
}

static void
vacuum_index(Relation relation, Relation index, Survey *survey, bool delete,
			 BufferAccessStrategy strategy)
{
	IndexVacuumInfo info = {.index = index SINCE_16(.heaprel = relation),
							.message_level = DEBUG2,
							.num_heap_tuples = (double) (survey->live + survey->recently_dead),
							.strategy = strategy};
	IndexBulkDeleteResult *result =
		delete ? index_bulk_delete(&info, NULL, is_garbage, survey) : NULL;

	result = index_vacuum_cleanup(&info, result);
	if (result != NULL && !result->estimated_count)
		vac_update_relstats(index, result->num_pages, result->num_index_tuples, 0 SINCE_18(0),
							false, InvalidTransactionId, InvalidMultiXactId, NULL, NULL, false);
}

/*
 * Entries that stay are harmless, so autovacuum does not read whole indexes for a few. Returns how
 * many dead rows the statistics are to count, which is how the next vacuum learns of those.
 */
static int64
vacuum_indexes(Relation relation, Survey *survey, VacOptValue wish, BufferAccessStrategy strategy)
{
	const PgStat_StatTabEntry *counts = pgstat_fetch_stat_tabentry(RelationGetRelid(relation));
	int64 counted = counts == NULL ? 0 : counts->n_dead_tuples - survey->recently_dead;
	int64 garbage = Max(counted, survey->removable);
	bool is_little = wish == VACOPTVALUE_AUTO && MyBackendType == B_AUTOVAC_WORKER &&
					 garbage < survey->live / INDEX_GARBAGE_SHARE;
	bool delete = (garbage > 0 || survey->has_aborted_group) && !is_little;
	Relation *indexes;
	int count;

	pgstat_progress_update_param(PROGRESS_VACUUM_PHASE, PROGRESS_VACUUM_PHASE_VACUUM_INDEX);
	vac_open_indexes(relation, RowExclusiveLock, &count, &indexes);
	for (int i = 0; i < count && wish != VACOPTVALUE_DISABLED; i++)
		vacuum_index(relation, indexes[i], survey, delete, strategy);
	vac_close_indexes(count, indexes, NoLock);
	pgstat_progress_update_param(PROGRESS_VACUUM_NUM_INDEX_VACUUMS,
								 count > 0 && delete &&wish != VACOPTVALUE_DISABLED);
	return survey->recently_dead +
		   (count > 0 && (is_little || wish == VACOPTVALUE_DISABLED) ? garbage : 0);
}

typedef struct Step
{
	Vacuum *vacuum;
	void (*run)(Vacuum *vacuum);
} Step;

static void
run_step(void *step)
{
	((Step *) step)->run(((Step *) step)->vacuum);
}

/* The server has no error code for a quota or a limit on the size of files. */
static bool
tells_of_full_disk(const ErrorData *error)
{
	return error->sqlerrcode == ERRCODE_DISK_FULL ||
		   (error->sqlerrcode == ERRCODE_INTERNAL_ERROR &&
			(error->saved_errno == EDQUOT || error->saved_errno == EFBIG));
}

bool
vacuum_try(Vacuum *vacuum, void (*step)(Vacuum *vacuum), int phase)
{
	const int fields[] = {PROGRESS_VACUUM_PHASE, PROGRESS_VACUUM_TOTAL_HEAP_BLKS,
						  PROGRESS_VACUUM_HEAP_BLKS_SCANNED, PROGRESS_VACUUM_HEAP_BLKS_VACUUMED};
	const int64 values[] = {phase, vacuum->block_count, vacuum->block_count, vacuum->block_count};
	ErrorData *error = try_in_subtransaction(run_step, &(Step){vacuum, step});

	if (error != NULL && !tells_of_full_disk(error))
		ReThrowError(error);
	if (error != NULL)
		ereport(WARNING, errcode(ERRCODE_DISK_FULL),
				errmsg("no room to compact laser table \"%s\"",
					   RelationGetRelationName(vacuum->relation)),
				errdetail_internal("%s", error->message),
				errhint("This vacuum frees what it can. Another may then have room."));
	pgstat_progress_start_command(PROGRESS_COMMAND_VACUUM, RelationGetRelid(vacuum->relation));
	pgstat_progress_update_multi_param(lengthof(fields), fields, values);
	return error == NULL;
}

/* Returns whether no transaction before the horizon is named any more. */
static bool
clean_table(Vacuum *vacuum, bool hurry, bool truncate)
{
	pgstat_progress_update_param(PROGRESS_VACUUM_PHASE, PROGRESS_VACUUM_PHASE_VACUUM_HEAP);
	settle_groups(vacuum);
	if (!hurry && !vacuum_try(vacuum, merge_groups, PROGRESS_VACUUM_PHASE_VACUUM_HEAP))
	{
		GroupList list = directory_list(vacuum->relation);

		directory_tidy(vacuum->relation, &list);
		group_list_free(&list);
	}
	bool folded = vacuum_try(vacuum, fold_marks, PROGRESS_VACUUM_PHASE_VACUUM_HEAP);

	shrink_trees(vacuum->relation);
	SpaceUsage usage = sweep_space(vacuum->relation, false);

	if (truncate && !hurry)
		shrink_file(vacuum, usage);
	pgstat_progress_update_param(PROGRESS_VACUUM_PHASE, PROGRESS_VACUUM_PHASE_FINAL_CLEANUP);
	return folded;
}

/*
 * Then indexes and merges can wait, and the exclusive lock would need a transaction ID that may be
 * refused.
 */
static bool
is_near_wraparound(Relation relation)
{
	return (int32) (ReadNextTransactionId() - relation->rd_rel->relfrozenxid) > vacuum_failsafe_age;
}

static int
report_level(const VacuumParams *parameters, TimestampTz started_at)
{
	if (parameters->options & VACOPT_VERBOSE)
		return INFO;
	return parameters->log_min_duration >= 0 && MyBackendType == B_AUTOVAC_WORKER &&
				   TimestampDifferenceExceeds(started_at, GetCurrentTimestamp(),
											  parameters->log_min_duration)
			   ? LOG
			   : DEBUG2;
}

void
relation_vacuum(Relation relation, VacuumParams *parameters, BufferAccessStrategy strategy)
{
	Vacuum vacuum = {.relation = relation, .horizon = GetOldestNonRemovableTransactionId(relation)};
	MultiXactId oldest_multixact = GetOldestMultiXactId();
	bool hurry = is_near_wraparound(relation);
	TransactionId oldest_named = vacuum.horizon;
	int64 dead = 0;
	TableState state;
	Survey survey = {0};
	TimestampTz started_at = GetCurrentTimestamp();

	pgstat_progress_start_command(PROGRESS_COMMAND_VACUUM, RelationGetRelid(relation));
	if (table_state_read(relation, &state))
	{
		survey_table(&vacuum, &survey);

		/* Before the indexes too, whose own records raise no conflict. */
		vacuum_warn_standbys(&vacuum, survey.newest);
		dead = vacuum_indexes(relation, &survey,
							  hurry ? VACOPTVALUE_DISABLED : parameters->index_cleanup, strategy);
		if (!clean_table(&vacuum, hurry, parameters->truncate != VACOPTVALUE_DISABLED))
			oldest_named = InvalidTransactionId;
		pfree(survey.runs);
	}

	/* A multixact is never named. */
	vac_update_relstats(relation, RelationGetNumberOfBlocks(relation), (double) survey.live,
						0 SINCE_18(0), RelationGetIndexList(relation) != NIL, oldest_named,
						oldest_multixact, NULL, NULL, false);
	pgstat_report_vacuum(RelationGetRelid(relation), false, survey.live, dead SINCE_18(started_at));

	/* That has reset the count of inserts, and no more may come to bring autovacuum back. */
	if (vacuum.unsealed_pages > 1)
		table_urge_vacuum(relation, vacuum.unsealed_pages);
	pgstat_progress_end_command();
	ereport(report_level(parameters, started_at),
			errmsg("vacuumed laser table \"%s\"", RelationGetRelationName(relation)),
			errdetail("Rows: %lld removed, %lld live, %lld dead but not yet removable. "
					  "Row groups sealed: %u.",
					  (long long) survey.removable, (long long) survey.live,
					  (long long) survey.recently_dead, vacuum.sealed_groups));
}
