#include "exec/evaluate.h"

typedef struct Evaluate
{
	Operator op;
	const Evaluation *evaluations;
	int evaluation_count;
	bool row_by_row;
} Evaluate;

typedef struct EvaluateCursor
{
	Cursor cursor;
	ProgramState **states;
	VectorBuffer *buffers;

	const Batch *input;
	int first; /* the slice of `input` that is being evaluated */
	int step;
	int evaluation;
	Vector *slice;
	const Vector *outputs;
} EvaluateCursor;

int
guard_rows(const Vector *guard, int count, uint16_t rows[SELECTION_CAPACITY])
{
	return selection()->true_rows(guard->values, count, rows);
}

static void
evaluate_open(Cursor *cursor)
{
	EvaluateCursor *self = (EvaluateCursor *) cursor;
	Evaluate *evaluate = (Evaluate *) cursor->op;
	Arena *arena = &cursor->lane->arena;

	self->states = arena_new(arena, ProgramState *, evaluate->evaluation_count);
	for (int i = 0; i < evaluate->evaluation_count; i++)
		self->states[i] = lane_start_program(cursor->lane, evaluate->evaluations[i].program);
	self->buffers = vector_buffers(cursor->op->shape, arena);
	self->slice = arena_new(arena, Vector, cursor->op->input->shape.width);
}

static void
run_slice(void *argument)
{
	EvaluateCursor *self = argument;
	Shape shape = self->cursor.op->input->shape;

	for (int i = 0; i < shape.width; i++)
		self->slice[i] = vector_slice(&self->input->columns[i], shape.kinds[i], self->first);
	self->outputs = program_run(self->states[self->evaluation], self->slice, self->step);
}

static void
keep_rows(EvaluateCursor *self, const Evaluation *evaluation)
{
	Batch *batch = &self->cursor.batch;
	uint16_t rows[SELECTION_CAPACITY];

	batch->count = evaluation->condition == NO_OUTPUT
					   ? self->step
					   : guard_rows(&self->outputs[evaluation->condition], self->step, rows);
	for (int i = 0; i < self->cursor.op->shape.width && batch->count > 0; i++)
	{
		const Vector *output = &self->outputs[evaluation->columns[i]];

		batch->columns[i] = batch->count == self->step
								? *output
								: vector_gather(output, rows, batch->count, &self->buffers[i]);
	}
}

static const Batch *
evaluate_next(Cursor *cursor)
{
	EvaluateCursor *self = (EvaluateCursor *) cursor;
	Evaluate *evaluate = (Evaluate *) cursor->op;
	Failure failure;

	if (self->input == NULL)
	{
		const Batch *input = cursor_next(cursor->input);

		if (input == NULL || input->count == 0)
			return input;
		self->input = input;
		self->first = 0;
		self->step = evaluate->row_by_row ? 1 : input->count;
	}
	while (!attempt(run_slice, self, &failure))
	{
		if (self->step == 1 || self->evaluation > 0 || !failure_is_about_data(&failure))
			fail_with(&failure);
		self->step = 1;
	}
	keep_rows(self, &evaluate->evaluations[self->evaluation]);

	if (++self->evaluation == evaluate->evaluation_count)
	{
		self->evaluation = 0;
		self->first += self->step;
		if (self->first == self->input->count)
			self->input = NULL;
	}
	return &cursor->batch;
}

static const OperatorMethods evaluate_methods = {
	.cursor_size = sizeof(EvaluateCursor),
	.open = evaluate_open,
	.next = evaluate_next,
};

Operator *
evaluate_create(OperatorBase base, Operator *input, const Evaluation *evaluations,
				int evaluation_count, bool row_by_row)
{
	Evaluate *evaluate = operator_create(base, &evaluate_methods, sizeof(Evaluate));

	evaluate->op.input = input;
	evaluate->evaluations = evaluations;
	evaluate->evaluation_count = evaluation_count;
	evaluate->row_by_row = row_by_row;
	return &evaluate->op;
}
