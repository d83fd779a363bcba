/* Once all of its values are decoded, or when others fill it, the slot is a virtual one. */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"

#include "storage/directory.h"
#include "storage/group_reader.h"
#include "storage/row_page.h"
#include "storage/row_range.h"
#include "storage/slot.h"
#include "storage/writer.h"

typedef struct SystemColumns
{
	TransactionId xmin;
	TransactionId xmax;
	CommandId cid;
} SystemColumns;

typedef struct LaserSlot
{
	VirtualTupleTableSlot base;
	SystemColumns system;

	/* Where the values come from. */
	Relation relation;
	RowNumber row;
	RowGroup group;
	uint32 position;
	HeapTupleData tuple;

	MemoryContext values; /* made when first needed, like the rest */
	ValueType *types;     /* a length of 0 until looked up */
	bool *unwanted;
} LaserSlot;

static void
init_slot(TupleTableSlot *slot)
{
}

static void
release_slot(TupleTableSlot *base)
{
	LaserSlot *slot = (LaserSlot *) base;

	if (slot->values != NULL)
		MemoryContextDelete(slot->values);
	if (slot->types != NULL)
		pfree(slot->types);
	if (slot->unwanted != NULL)
		pfree(slot->unwanted);
}

static void
clear_slot(TupleTableSlot *base)
{
	LaserSlot *slot = (LaserSlot *) base;

	TTSOpsVirtual.clear(base);
	slot->system = (SystemColumns){0};
	if (slot->values != NULL)
		MemoryContextReset(slot->values);
}

static MemoryContext
values_context(LaserSlot *slot)
{
	if (slot->values == NULL)
		slot->values =
			AllocSetContextCreate(slot->base.base.tts_mcxt, "laser slot", ALLOCSET_DEFAULT_SIZES);
	return slot->values;
}

static ValueType
column_type(LaserSlot *slot, int column)
{
	TupleDesc descriptor = slot->base.base.tts_tupleDescriptor;

	if (slot->types == NULL)
		slot->types =
			MemoryContextAllocZero(slot->base.base.tts_mcxt, descriptor->natts * sizeof(ValueType));
	if (slot->types[column].length == 0)
		slot->types[column] = value_type_of(TupleDescAttr(descriptor, column)->atttypid);
	return slot->types[column];
}

/*
 * An index can lead to a row that is still buffered. Finds where it has been written, after
 * waiting for its writer if that is another session. False if the row was never written.
 */
static bool
await_buffered_row(LaserSlot *slot)
{
	TransactionId writer = slot->group.stamp.xid;
	RowRange range;
	Row row;

	writer_seal(slot->relation);
	if (directory_find(slot->relation, slot->row, &range.group) &&
		range.group.kind == GROUP_RESERVED && xact_state(writer) == XACT_RUNNING)
		XactLockTableWait(writer, slot->relation, &slot->base.base.tts_tid, XLTW_FetchUpdated);
	bool written =
		row_find(&range, slot->relation, slot->row, &row) && row.group->kind == GROUP_SEALED;

	if (written)
	{
		slot->group = range.group;
		slot->position = row.position;
	}
	row_range_release(&range);
	return written;
}

static void
decode_columns(LaserSlot *slot, int end)
{
	TupleTableSlot *base = &slot->base.base;
	GroupReader *reader = group_reader_get(slot->relation, &slot->group);
	MemoryContext caller = MemoryContextSwitchTo(values_context(slot));

	/* The caller supplies the columns that were added later. */
	end = Min(end, group_reader_column_count(reader));
	for (int i = base->tts_nvalid; i < end; i++)
	{
		base->tts_values[i] = 0;
		base->tts_isnull[i] = TupleDescAttr(base->tts_tupleDescriptor, i)->attisdropped ||
							  (slot->unwanted != NULL && slot->unwanted[i]) ||
							  !group_reader_value(reader, i, column_type(slot, i), slot->position,
												  &base->tts_values[i]);
	}
	base->tts_nvalid = (AttrNumber) Max(base->tts_nvalid, end);
	MemoryContextSwitchTo(caller);
}

static void
get_some_attributes(TupleTableSlot *base, int count)
{
	LaserSlot *slot = (LaserSlot *) base;
	TupleDesc descriptor = base->tts_tupleDescriptor;

	if (slot->group.kind == GROUP_SEALED ||
		(slot->group.kind == GROUP_RESERVED && await_buffered_row(slot)))
	{
		decode_columns(slot, count);
		return;
	}
	if (slot->group.kind == GROUP_ROWS)
		heap_deform_tuple(&slot->tuple, descriptor, base->tts_values, base->tts_isnull);
	else
		memset(base->tts_isnull, true, descriptor->natts);
	base->tts_nvalid = (AttrNumber) descriptor->natts;
}

static Datum
get_system_attribute(TupleTableSlot *base, int attribute, bool *isnull)
{
	const SystemColumns *system = &((LaserSlot *) base)->system;

	*isnull = false;
	if (attribute == MinTransactionIdAttributeNumber)
		return TransactionIdGetDatum(system->xmin);
	if (attribute == MaxTransactionIdAttributeNumber)
		return TransactionIdGetDatum(system->xmax);
	return CommandIdGetDatum(system->cid);
}

__attribute__((unused)) static bool
is_own_row(TupleTableSlot *slot)
{
	return TransactionIdIsCurrentTransactionId(((LaserSlot *) slot)->system.xmin);
}

static void
materialize_slot(TupleTableSlot *slot)
{
	slot_getallattrs(slot);
	TTSOpsVirtual.materialize(slot);
}

static void
copy_slot(TupleTableSlot *target, TupleTableSlot *source)
{
	clear_slot(target);
	TTSOpsVirtual.copyslot(target, source);
	if (source->tts_ops != &laser_slot_ops)
		return;
	((LaserSlot *) target)->system = ((LaserSlot *) source)->system;
	target->tts_tid = source->tts_tid;
	target->tts_tableOid = source->tts_tableOid;
}

static HeapTuple
copy_heap_tuple(TupleTableSlot *base)
{
	const SystemColumns *system = &((LaserSlot *) base)->system;

	slot_getallattrs(base);
	HeapTuple tuple = TTSOpsVirtual.copy_heap_tuple(base);

	tuple_set_stored(tuple);
	tuple->t_self = base->tts_tid;
	tuple->t_tableOid = base->tts_tableOid;
	HeapTupleHeaderSetXmin(tuple->t_data, system->xmin);
	HeapTupleHeaderSetXmax(tuple->t_data, system->xmax);
	HeapTupleHeaderSetCmin(tuple->t_data, system->cid);
	return tuple;
}

static MinimalTuple
copy_minimal_tuple(TupleTableSlot *slot SINCE_18(Size extra))
{
	slot_getallattrs(slot);
	return TTSOpsVirtual.copy_minimal_tuple(slot SINCE_18(extra));
}

const TupleTableSlotOps laser_slot_ops = {
	.base_slot_size = sizeof(LaserSlot),
	.init = init_slot,
	.release = release_slot,
	.clear = clear_slot,
	.getsomeattrs = get_some_attributes,
	.getsysattr = get_system_attribute SINCE_17(.is_current_xact_tuple = is_own_row),
	.materialize = materialize_slot,
	.copyslot = copy_slot,
	.copy_heap_tuple = copy_heap_tuple,
	.copy_minimal_tuple = copy_minimal_tuple,
};

/* As in a heap tuple, xmax may be a locker or a transaction that has aborted. */
static TransactionId
last_marker(const Row *row)
{
	TransactionId xid = InvalidTransactionId;

	for (int i = 0; i < row->marks.count; i++)
	{
		const Mark *mark = &row->marks.marks[i];

		if ((mark->rows & row_bit(row->number)) && mark->action != MARK_DEAD &&
			TransactionIdFollows(mark->xid, xid))
			xid = mark->xid;
	}
	return xid;
}

void
slot_store_row(TupleTableSlot *base, Relation relation, const Row *row)
{
	LaserSlot *slot = (LaserSlot *) base;

	if (base->tts_ops != &laser_slot_ops)
		elog(ERROR, "a row of a laser table needs a slot of that table");
	clear_slot(base);
	base->tts_flags &= ~TTS_FLAG_EMPTY;
	slot_set_identity(base, relation, row->number, row->stamp, last_marker(row));
	slot->relation = relation;
	slot->row = row->number;
	slot->group = *row->group;
	slot->position = row->position;
	if (row->group->kind != GROUP_ROWS)
		return;
	slot->tuple = row->tuple;
	slot->tuple.t_data = memcpy(MemoryContextAlloc(values_context(slot), row->tuple.t_len),
								row->tuple.t_data, row->tuple.t_len);
}

void
slot_set_identity(TupleTableSlot *slot, Relation relation, RowNumber row, Stamp stamp,
				  TransactionId xmax)
{
	slot->tts_tid = row == NO_ROW ? (ItemPointerData){0} : row_to_tid(row);
	slot->tts_tableOid = RelationGetRelid(relation);
	if (slot->tts_ops == &laser_slot_ops)
		((LaserSlot *) slot)->system = (SystemColumns){stamp.xid, xmax, stamp.cid};
}

void
slot_limit_columns(TupleTableSlot *base, const Bitmapset *columns)
{
	LaserSlot *slot = (LaserSlot *) base;
	int count = base->tts_tupleDescriptor->natts;

	if (bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, columns))
		return;
	slot->unwanted = MemoryContextAlloc(base->tts_mcxt, count);
	for (int i = 0; i < count; i++)
		slot->unwanted[i] = !bms_is_member(i + 1 - FirstLowInvalidHeapAttributeNumber, columns);
}
