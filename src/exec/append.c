#include "exec/append.h"

/* A morsel's number is its input's above this bit, and its own below. */
#define INPUT_SHIFT 40

typedef struct Append
{
	Operator op;
	Operator **inputs;
	int *const *columns;
	int input_count;
} Append;

typedef struct AppendCursor
{
	Cursor cursor;
	int current;
	Lane lane; /* for the current input, so that its memory goes when it ends */
	Cursor *input;
} AppendCursor;

static void
append_prepare(Operator *op)
{
	Append *append = (Append *) op;

	for (int i = 0; i < append->input_count; i++)
	{
		operator_prepare(append->inputs[i]);
		if (append->inputs[i]->lanes > op->lanes)
			op->lanes = append->inputs[i]->lanes;
	}
}

static const Batch *
append_next(Cursor *cursor)
{
	AppendCursor *self = (AppendCursor *) cursor;
	Append *append = (Append *) cursor->op;

	for (; self->current < append->input_count; self->current++)
	{
		Operator *input = append->inputs[self->current];

		if (cursor->lane->number >= input->lanes)
			continue;
		if (self->input == NULL)
		{
			self->lane = lane_start(append->op.run, cursor->lane->number);
			self->input = operator_open(input, &self->lane);
		}
		uint64_t first_morsel = (uint64_t) self->current << INPUT_SHIFT;
		cursor->lane->morsel = first_morsel + self->lane.morsel;

		OperatorStats *own = lane_charge(cursor->lane, NULL);
		const Batch *batch = cursor_next(self->input);
		lane_charge(cursor->lane, own);

		cursor->lane->morsel = first_morsel + self->lane.morsel;
		if (batch != NULL)
			return cursor_pick(cursor, batch, append->columns[self->current]);
		lane_end(&self->lane);
		self->input = NULL;
	}
	return NULL;
}

static void
append_finish(Operator *op)
{
	Append *append = (Append *) op;

	for (int i = 0; i < append->input_count; i++)
		operator_finish(append->inputs[i]);
}

static const OperatorMethods append_methods = {
	.prepare = append_prepare,
	.cursor_size = sizeof(AppendCursor),
	.next = append_next,
	.finish = append_finish,
};

Operator *
append_create(OperatorBase base, Operator **inputs, int *const *columns, int input_count)
{
	Append *append = operator_create(base, &append_methods, sizeof(Append));

	append->inputs = inputs;
	append->columns = columns;
	append->input_count = input_count;
	return &append->op;
}
