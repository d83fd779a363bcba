/* Such rows have no numbers yet. Nothing can refer to them, and only a scan can look for them. */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/tuplesort.h"

#include "storage/preferences.h"
#include "storage/sorted_load.h"
#include "storage/writer.h"

/* They share maintenance_work_mem. */
#define MAX_LOADS 4

typedef struct SortedLoad
{
	Oid table; /* invalid if the entry is unused */
	Stamp stamp;
	SubTransactionId subtransaction;
	MemoryContext context;
	ResourceOwner owner; /* of the sort's files, which may outlive the statement */
	TupleDesc descriptor;
	Tuplesortstate *sort;
	bool being_written;
} SortedLoad;

static SortedLoad loads[MAX_LOADS];

static bool
needs_tids(Relation relation)
{
	List *indexes = RelationGetIndexList(relation);
	bool has_indexes = indexes != NIL;

	list_free(indexes);
	return has_indexes || (relation->trigdesc != NULL && relation->trigdesc->trig_insert_after_row);
}

bool
sorted_load_begin(Relation relation, TupleDesc descriptor, Stamp stamp)
{
	bool nulls_first[INDEX_MAX_KEYS] = {0};
	SortedLoad *load = loads;

	while (load < loads + MAX_LOADS && OidIsValid(load->table))
		load++;
	if (load == loads + MAX_LOADS || needs_tids(relation))
		return false;
	SortKey key = preferred_sort_key(relation);

	if (key.count == 0)
		return false;
	*load = (SortedLoad){.stamp = stamp,
						 .subtransaction = GetCurrentSubTransactionId(),
						 .context = AllocSetContextCreate(
							 TopTransactionContext, "laser sorted load", ALLOCSET_SMALL_SIZES),
						 .owner = CurTransactionResourceOwner};
	MemoryContext caller = MemoryContextSwitchTo(load->context);

	load->descriptor = CreateTupleDescCopy(descriptor);
	load->sort = tuplesort_begin_heap(load->descriptor, key.count, key.columns, key.operators,
									  key.collations, nulls_first, maintenance_work_mem / MAX_LOADS,
									  NULL, TUPLESORT_NONE);
	load->table = relation->rd_id;
	MemoryContextSwitchTo(caller);
	return true;
}

bool
sorted_load_add(Relation relation, TupleTableSlot *slot, Stamp stamp)
{
	ResourceOwner caller = CurrentResourceOwner;

	for (SortedLoad *load = loads; load < loads + MAX_LOADS; load++)
	{
		if (load->table != relation->rd_id || !same_command(load->stamp, stamp))
			continue;
		CurrentResourceOwner = load->owner;
		tuplesort_puttupleslot(load->sort, slot);
		CurrentResourceOwner = caller;
		return true;
	}
	return false;
}

static void
write_rows(SortedLoad *load, Relation relation)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(load->descriptor, &TTSOpsMinimalTuple);

	/* Recovery learns from the records' headers which transaction IDs must not be given again. */
	if (!IsInParallelMode())
		GetCurrentTransactionId();
	tuplesort_performsort(load->sort);
	while (tuplesort_gettupleslot(load->sort, true, false, slot, NULL))
	{
		CHECK_FOR_INTERRUPTS();
		writer_insert(relation, slot, load->stamp, BULK_ROWS);
	}
	writer_seal(relation);
	ExecDropSingleTupleTableSlot(slot);
	CheckForSerializableConflictIn(relation, NULL, InvalidBlockNumber);
}

static void
forget_load(SortedLoad *load)
{
	load->table = InvalidOid;
	MemoryContextDelete(load->context);
}

static void
write_load(SortedLoad *load)
{
	/* A subtransaction that read the table has caught an error in here. Rows may be missing. */
	if (load->being_written)
		ereport(ERROR, errcode(ERRCODE_TRANSACTION_ROLLBACK),
				errmsg("an earlier error has interrupted a sorted load into a laser table"));
	load->being_written = true;
	Relation relation = try_relation_open(load->table, NoLock);

	if (relation != NULL)
	{
		write_rows(load, relation);
		relation_close(relation, NoLock);
	}
	tuplesort_end(load->sort);
	forget_load(load);
}

static bool
matches(const SortedLoad *load, LoadFilter filter)
{
	return OidIsValid(load->table) && (!OidIsValid(filter.table) || load->table == filter.table) &&

		   load->subtransaction >= filter.from_subtransaction;
}

void
sorted_loads_write(LoadFilter filter)
{
	for (SortedLoad *load = loads; load < loads + MAX_LOADS; load++)
		if (matches(load, filter))
			write_load(load);
}

void
sorted_loads_write_command(CommandId cid)
{
	for (SortedLoad *load = loads; load < loads + MAX_LOADS; load++)
		if (OidIsValid(load->table) && load->stamp.cid == cid)
			write_load(load);
}

void
sorted_loads_abandon(LoadFilter filter)
{
	for (SortedLoad *load = loads; load < loads + MAX_LOADS; load++)
		if (matches(load, filter))
			forget_load(load);
}
