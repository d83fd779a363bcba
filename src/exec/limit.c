#include "exec/limit.h"

#include "exec/funnel.h"

/* It runs on one lane, so the operator holds the state. */
typedef struct Limit
{
	Operator op;
	Operator *source;
	const Program *counts;
	uint64_t to_skip;
	uint64_t to_deliver;
	const int *columns;
	bool ended;

	SortOrder ties;
	RowLayout layout;
	char *last_row;

	const Batch *batch;
	int end; /* of the rows of `batch` that are delivered */
} Limit;

static void
take_ties(void *argument)
{
	Limit *limit = argument;
	const Batch *batch = limit->batch;
	Arena *arena = &limit->op.arenas[0];

	if (limit->last_row == NULL)
	{
		limit->layout = row_layout(limit->op.input->shape, 0, 0, arena);
		limit->last_row = arena_alloc_zero(arena, limit->layout.size);
		for (int i = 0; i < limit->layout.shape.width; i++)
			rows_write(&limit->layout, i, &batch->columns[i], &all_rows[limit->end - 1],
					   &limit->last_row, 1, arena);
	}
	while (limit->end < batch->count && sort_order_compare(limit->ties, batch->columns, limit->end,
														   &limit->layout, limit->last_row) == 0)
		limit->end++;
}

static int
take(uint64_t *wanted, int available)
{
	int taken = *wanted < (uint64_t) available ? (int) *wanted : available;

	*wanted -= taken;
	return taken;
}

static const Batch *
limit_next(Cursor *cursor)
{
	Limit *limit = (Limit *) cursor->op;
	const Batch *batch = limit->batch = limit->ended ? NULL : cursor_next(cursor->input);

	if (batch == NULL || batch->count == 0)
		return batch;
	int first = take(&limit->to_skip, batch->count);

	limit->end = first + take(&limit->to_deliver, batch->count - first);
	if (limit->to_deliver == 0)
	{
		if (limit->ties.key_count > 0)
			on_backend(take_ties, limit);
		limit->ended = limit->ties.key_count == 0 || limit->end < batch->count;
	}
	cursor->batch.count = limit->end - first;
	for (int i = 0; i < limit->op.shape.width; i++)
		cursor->batch.columns[i] =
			vector_slice(&batch->columns[limit->columns[i]], limit->op.shape.kinds[i], first);
	return &cursor->batch;
}

static uint64_t
read_count(const Vector *count, uint64_t when_null, const char *sqlstate, const char *message)
{
	if (vector_is_null(count, 0))
		return when_null;
	int64_t value = *(const int64_t *) vector_value(count, VALUE_INT, 0);

	if (value < 0)
		fail(sqlstate, "%s", message);
	return value;
}

static void
limit_prepare(Operator *op)
{
	Limit *limit = (Limit *) op;
	ProgramState *program = program_start(limit->counts, &op->arenas[0]);
	const Vector *counts = program_run(program, NULL, 1);

	limit->to_skip = read_count(&counts[0], 0, SQLSTATE_NEGATIVE_OFFSET, NEGATIVE_OFFSET_MESSAGE);
	limit->to_deliver =
		read_count(&counts[1], NO_LIMIT, SQLSTATE_NEGATIVE_LIMIT, NEGATIVE_LIMIT_MESSAGE);
	program_stop(program);
	limit->ended = limit->to_deliver == 0;
	if (limit->ended)
		return;
	op->input = funnel_create(limit->source);
	operator_prepare_input(op);
}

static const OperatorMethods limit_methods = {
	.prepare = limit_prepare,
	.cursor_size = sizeof(Cursor),
	.next = limit_next,
};

Operator *
limit_create(OperatorBase base, Operator *input, const Program *counts, SortOrder ties,
			 const int *columns)
{
	Limit *limit = operator_create(base, &limit_methods, sizeof(Limit));

	limit->source = input;
	limit->counts = counts;
	limit->ties = ties;
	limit->columns = columns;
	return &limit->op;
}
