#include "exec/scalar.h"

typedef struct Computation
{
	Scalar *scalar;
	Operator *input;
	int column;
} Computation;

static void
read_only_row(void *argument)
{
	Computation *computation = argument;
	Scalar *scalar = computation->scalar;
	Run *run = computation->input->run;
	Lane lane = lane_start(run, 0);
	int rows = 0;

	operator_prepare(computation->input);
	Cursor *cursor = operator_open(computation->input, &lane);

	for (const Batch *batch; rows < 2 && (batch = cursor_next(cursor)); crew_checkpoint())
	{
		const Vector *column = &batch->columns[computation->column];

		rows += batch->count;
		if (batch->count == 0 || vector_is_null(column, 0))
			continue;
		scalar->is_null = false;
		memcpy(&scalar->value, vector_value(column, scalar->kind, 0), value_width(scalar->kind));
		value_keep(&scalar->value, scalar->kind, &run->arena);
	}
	lane_end(&lane);
	operator_finish(computation->input);
	if (rows > 1)
		fail(SQLSTATE_CARDINALITY, SEVERAL_ROWS_MESSAGE);
}

void
scalar_compute(Scalar *scalar, Operator *input, int column)
{
	Computation computation = {scalar, input, column};

	*scalar = (Scalar){.kind = scalar->kind, .is_null = true};
	if (attempt(read_only_row, &computation, &scalar->failure))
		return;
	if (!failure_is_about_data(&scalar->failure))
		fail_with(&scalar->failure);
	scalar->failed = true;
}
