/*
 * PostgreSQL has no hook at the end of a plan's text. So the reason goes out as one more row of
 * EXPLAIN's result, or as a notice where that would spoil a machine-readable format.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/defrem.h"
#include "executor/executor.h"
#include "utils/builtins.h"

#include "bridge/declined.h"
#include "storage/group_scan.h"

typedef struct Appender
{
	DestReceiver receiver;
	DestReceiver *destination;
	MemoryContext context;
	bool is_text;
	TupleDesc descriptor;
	char *line;
} Appender;

static Appender *current;

bool
reads_laser_table(const PlannedStmt *statement)
{
	bool found = false;
	ListCell *cell;

	foreach (cell, statement->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_RELATION)
		{
			Relation relation =
				table_open(lfirst_node(RangeTblEntry, cell)->relid, AccessShareLock);

			found |= relation_is_laser(relation);
			table_close(relation, NoLock);
		}
	return found;
}

/* A small query on heap tables has nothing to do with laser, and its plan does not mention it. */
void
note_declined(const QueryDesc *query, Refusal refusal)
{
	if (current == NULL || current->line != NULL || query->dest->mydest == DestSPI ||
		query->dest->mydest == DestSQLFunction)
		return;
	if (setting_mode() == MODE_AUTO &&
		query->plannedstmt->planTree->total_cost < setting_min_cost() &&
		!reads_laser_table(query->plannedstmt))
		return;
	MemoryContext caller = MemoryContextSwitchTo(current->context);

	current->line = psprintf("laser declined: %s", refusal_text(refusal));
	MemoryContextSwitchTo(caller);
}

static void
start(DestReceiver *receiver, int operation, TupleDesc descriptor)
{
	Appender *self = (Appender *) receiver;

	self->descriptor = descriptor;
	self->destination->rStartup(self->destination, operation, descriptor);
}

static bool
receive(TupleTableSlot *slot, DestReceiver *receiver)
{
	DestReceiver *destination = ((Appender *) receiver)->destination;

	return destination->receiveSlot(slot, destination);
}

static void
finish(DestReceiver *receiver)
{
	Appender *self = (Appender *) receiver;

	if (self->line != NULL && self->is_text)
	{
		TupleTableSlot *slot = MakeSingleTupleTableSlot(self->descriptor, &TTSOpsVirtual);

		slot->tts_values[0] = CStringGetTextDatum(self->line);
		slot->tts_isnull[0] = false;
		receive(ExecStoreVirtualTuple(slot), receiver);
		ExecDropSingleTupleTableSlot(slot);
	}
	else if (self->line != NULL)
		ereport(NOTICE, errmsg_internal("%s", self->line));
	self->destination->rShutdown(self->destination);
}

static bool
is_verbose_explain(const Node *statement, bool *is_text)
{
	bool is_verbose = false;
	ListCell *cell;

	if (!IsA(statement, ExplainStmt))
		return false;
	foreach (cell, ((const ExplainStmt *) statement)->options)
	{
		DefElem *option = lfirst(cell);

		if (strcmp(option->defname, "verbose") == 0)
			is_verbose = defGetBoolean(option);
		else if (strcmp(option->defname, "format") == 0)
			*is_text = strcmp(defGetString(option), "text") == 0;
	}
	return is_verbose;
}

void
explain_declined(const UtilityCall *call)
{
	Appender appender = {
		.receiver = {receive, start, finish, NULL, call->destination->mydest},
		.destination = call->destination,
		.context = CurrentMemoryContext,
		.is_text = true,
	};
	UtilityCall wrapped = *call;
	Appender *outer = current;

	if (!is_verbose_explain(call->statement->utilityStmt, &appender.is_text))
	{
		call->proceed(call);
		return;
	}
	wrapped.destination = &appender.receiver;
	current = &appender;
	PG_TRY();
	call->proceed(&wrapped);
	PG_FINALLY();
	current = outer;
	PG_END_TRY();
}
