#include "exec/sieve.h"

typedef struct Sieve
{
	Operator op;
	int key;
	const RuntimeFilter *filter;
	OperatorStats stats;
} Sieve;

typedef struct SieveCursor
{
	Cursor cursor;
	VectorBuffer *buffers;
} SieveCursor;

static void
sieve_open(Cursor *cursor)
{
	((SieveCursor *) cursor)->buffers = vector_buffers(cursor->op->shape, &cursor->lane->arena);
}

static int
passing_rows(const RuntimeFilter *filter, const Vector *key, int count, uint16_t *rows)
{
	int passed = 0;

	for (int row = 0; row < count; row++)
	{
		rows[passed] = (uint16_t) row;
		passed += vector_is_null(key, row)
					  ? filter->passes_nulls
					  : runtime_filter_passes(filter,
											  *(const int64_t *) vector_value(key, VALUE_INT, row));
	}
	return passed;
}

static const Batch *
sieve_next(Cursor *cursor)
{
	SieveCursor *self = (SieveCursor *) cursor;
	const Sieve *sieve = (Sieve *) cursor->op;
	const Batch *input = cursor_next(cursor->input);
	uint16_t rows[SELECTION_CAPACITY];

	if (input == NULL || input->count == 0 || !sieve->filter->ready)
		return input;
	int count = passing_rows(sieve->filter, &input->columns[sieve->key], input->count, rows);

	if (count == input->count)
		return input;
	for (int i = 0; i < cursor->op->shape.width && count > 0; i++)
		cursor->batch.columns[i] =
			vector_gather(&input->columns[i], rows, count, &self->buffers[i]);
	cursor->batch.count = count;
	return &cursor->batch;
}

static const OperatorMethods sieve_methods = {
	.cursor_size = sizeof(SieveCursor),
	.open = sieve_open,
	.next = sieve_next,
};

Operator *
sieve_create(Operator *input, int key, const RuntimeFilter *filter)
{
	Sieve *sieve = operator_create((OperatorBase){input->run, NULL, input->shape}, &sieve_methods,
								   sizeof(Sieve));

	sieve->op.stats = &sieve->stats;
	sieve->op.input = input;
	sieve->key = key;
	sieve->filter = filter;
	return &sieve->op;
}
