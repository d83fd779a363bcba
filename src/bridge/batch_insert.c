#include "postgres.h"

#include "utils/rel.h"

#include "bridge/batch_insert.h"
#include "storage/group_scan.h"
#include "storage/modify.h"

/* Finding that a batch will not do takes a pass over it. */
#define ROWS_BETWEEN_TRIES 128

struct BatchInsert
{
	ModifyTableState *statement;
	Relation table;
	int rows_to_wait;
	Vector columns[FLEXIBLE_ARRAY_MEMBER];
};

static bool
only_stores_rows(const ModifyTableState *statement)
{
	const ModifyTable *plan = (const ModifyTable *) statement->ps.plan;
	Relation table = statement->resultRelInfo->ri_RelationDesc;
	TupleDesc descriptor = RelationGetDescr(table);

	for (int i = 0; i < descriptor->natts; i++)
		if (TupleDescAttr(descriptor, i)->attgenerated != '\0')
			return false;
	return plan->operation == CMD_INSERT && plan->onConflictAction == ONCONFLICT_NONE &&
		   plan->returningLists == NIL && plan->withCheckOptionLists == NIL &&
		   list_length(outerPlan(plan)->targetlist) == descriptor->natts &&
		   table->rd_rel->relkind == RELKIND_RELATION && relation_is_laser(table) &&
		   !table->rd_rel->relispartition && !table->rd_rel->relhasindex &&
		   table->rd_rel->relchecks == 0 && statement->resultRelInfo->ri_TrigDesc == NULL;
}

BatchInsert *
batch_insert_create(ModifyTableState *statement)
{
	if (!only_stores_rows(statement))
		return NULL;
	Relation table = statement->resultRelInfo->ri_RelationDesc;
	size_t size =
		offsetof(BatchInsert, columns) + RelationGetNumberOfAttributes(table) * sizeof(Vector);
	BatchInsert *self = MemoryContextAllocZero(statement->ps.state->es_query_cxt, size);

	self->statement = statement;
	self->table = table;
	return self;
}

static bool
has_forbidden_null(const BatchInsert *self, int first, int count)
{
	TupleDesc descriptor = RelationGetDescr(self->table);

	for (int i = 0; i < descriptor->natts; i++)
		if (TupleDescAttr(descriptor, i)->attnotnull && self->columns[i].nulls != NULL)
			for (int row = first; row < first + count; row++)
				if (self->columns[i].nulls[row])
					return true;
	return false;
}

int
batch_insert_rows(BatchInsert *self, const Batch *batch, const int *positions, int first)
{
	EState *estate = self->statement->ps.state;
	int count = batch->count - first;

	if (self->rows_to_wait > 0)
	{
		self->rows_to_wait--;
		return 0;
	}
	for (int i = 0; i < RelationGetNumberOfAttributes(self->table); i++)
		self->columns[i] = batch->columns[positions[i]];
	count = has_forbidden_null(self, first, count)
				? 0
				: vectors_insert(self->table, self->columns, first, count, estate->es_output_cid);
	if (count == 0)
		self->rows_to_wait = ROWS_BETWEEN_TRIES;
	if (self->statement->canSetTag)
		estate->es_processed += count;
	return count;
}
