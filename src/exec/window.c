#include "exec/window.h"

#include "exec/window_aggregates.h"
#include "exec/window_functions.h"

typedef struct Window
{
	Operator op;
	const WindowSpec *spec;
	const int *columns;
	WindowRows rows; /* set up when the cursor is opened */
} Window;

typedef struct WindowCursor
{
	Cursor cursor;
	bool has_started;
	bool input_has_ended;

	ProgramState *keys;
	Vector *arrivals; /* one for each column of the rows */

	/* The keys of the last row that came. */
	Value *last_keys;
	uint8_t *last_key_nulls;
	Arena *key_arena;

	int64_t complete; /* the rows before it have their whole partition */
	int64_t delivered;
	RowPlace place;
	FrameFinder finder;
	WindowBatch *batch;

	WindowFunctionState **functions; /* NULL for an aggregate */
	FrameAggregator **aggregators;
	const Vector **aggregates;
	Vector *results;
} WindowCursor;

static bool
has_range_value(const WindowSpec *spec)
{
	return spec->key_shape.width > spec->partition_key_count + spec->order_key_count;
}

/* One lane takes the input's morsels in order. */
static void
window_prepare(Operator *op)
{
	operator_prepare(op->input);
}

static Shape
shape_of_rows(const Window *window, Arena *arena)
{
	const WindowSpec *spec = window->spec;
	Shape input = window->op.input->shape;
	ValueKind *kinds = arena_new(arena, ValueKind, input.width + 1);

	for (int i = 0; i < input.width; i++)
		kinds[i] = input.kinds[i];
	if (has_range_value(spec))
		kinds[input.width] = spec->key_shape.kinds[spec->key_shape.width - 1];
	return (Shape){input.width + has_range_value(spec), kinds};
}

static void
window_open(Cursor *cursor)
{
	WindowCursor *self = (WindowCursor *) cursor;
	Window *window = (Window *) cursor->op;
	const WindowSpec *spec = window->spec;
	Arena *arena = &cursor->lane->arena;

	window_rows_init(&window->rows, cursor->op, cursor->lane, shape_of_rows(window, arena));
	self->keys = lane_start_program(cursor->lane, spec->keys);
	self->arrivals = arena_new(arena, Vector, window->rows.shape.width);
	self->last_keys = arena_new(arena, Value, spec->key_shape.width);
	self->last_key_nulls = arena_new(arena, uint8_t, spec->key_shape.width);
	self->key_arena = lane_new_arena(cursor->lane);
	self->batch = arena_alloc(arena, sizeof(WindowBatch));
	self->batch->rows = &window->rows;
	self->results = arena_new(arena, Vector, spec->function_count);
	self->functions = arena_new(arena, WindowFunctionState *, spec->function_count);
	self->aggregators = arena_new(arena, FrameAggregator *, spec->aggregation_count);
	self->aggregates = arena_new(arena, const Vector *, spec->aggregation_count);
	for (int i = 0; i < spec->function_count; i++)
		if (spec->functions[i].kind != WINDOW_AGGREGATE)
			self->functions[i] = window_function_start(&spec->functions[i], cursor->lane);
	for (int i = 0; i < spec->aggregation_count; i++)
		self->aggregators[i] =
			frame_aggregator_start(&spec->aggregations[i], &spec->frame, cursor->lane);
}

/* A NULL value is passed as NULL. */
ALWAYS_INLINE bool
keys_differ(ValueKind kind, const void *a, const void *b)
{
	if (a == NULL || b == NULL)
		return a != b;
	return kind == VALUE_BYTES ? !string_equal(a, b) : *(const int64_t *) a != *(const int64_t *) b;
}

/* Sets `change` in the rows whose key number `index` is not that of the row before. */
static void
mark_changes(WindowCursor *self, int index, const Vector *keys, int count, RowChange change,
			 uint8_t *changes)
{
	ValueKind kind = ((Window *) self->cursor.op)->spec->key_shape.kinds[index];
	const void *previous = self->last_key_nulls[index] ? NULL : &self->last_keys[index];

	for (int row = 0; row < count; row++)
	{
		const void *key = vector_is_null(keys, row) ? NULL : vector_value(keys, kind, row);

		if (keys_differ(kind, previous, key))
			changes[row] = change;
		previous = key;
	}
	self->last_key_nulls[index] = previous == NULL;
	if (previous != NULL)
		memcpy(&self->last_keys[index], previous, value_width(kind));
}

static void
take_batch(WindowCursor *self, const Batch *batch)
{
	Window *window = (Window *) self->cursor.op;
	const WindowSpec *spec = window->spec;
	WindowRows *rows = &window->rows;
	int key_count = spec->partition_key_count + spec->order_key_count;
	const Vector *keys = program_run(self->keys, batch->columns, batch->count);
	int64_t first = rows->count;
	uint8_t changes[BATCH_CAPACITY];

	for (int i = 0; i < rows->shape.width; i++)
		self->arrivals[i] = i < window->op.input->shape.width ? batch->columns[i] : keys[key_count];
	memset(changes, SAME_PEERS, batch->count);
	for (int i = key_count - 1; i >= 0; i--)
		mark_changes(self, i, &keys[i], batch->count,
					 i < spec->partition_key_count ? NEW_PARTITION : NEW_PEERS, changes);
	if (first == 0)
		changes[0] = NEW_PARTITION;
	window_rows_append(rows, self->arrivals, changes, batch->count);
	arena_reset(self->key_arena);
	for (int i = 0; i < key_count; i++)
		if (!self->last_key_nulls[i])
			value_keep(&self->last_keys[i], spec->key_shape.kinds[i], self->key_arena);

	const uint8_t *last_start = memrchr(changes, NEW_PARTITION, batch->count);

	if (last_start != NULL)
		self->complete = first + (last_start - changes);
}

/* Replaces the rows that were delivered by one more batch of the input. */
static void
refill(WindowCursor *self)
{
	WindowRows *rows = &((Window *) self->cursor.op)->rows;

	window_rows_drop(rows, self->delivered);

	const Batch *batch = cursor_next(self->cursor.input);

	self->input_has_ended = batch == NULL;
	if (batch == NULL)
		self->complete = rows->count;
	else if (batch->count > 0)
		take_batch(self, batch);
}

static void
evaluate_functions(WindowCursor *self, const WindowSpec *spec)
{
	WindowBatch *batch = self->batch;

	for (int i = 0; i < batch->count; i++)
	{
		window_rows_advance(batch->rows, batch->first + i, &self->place);
		batch->places[i] = self->place;
	}

	/* Frames and aggregates trim the rows, so they come before what reads values to hand on. */
	if (spec->needs_frames)
		frames_find(&self->finder, batch);
	for (int i = 0; i < spec->aggregation_count; i++)
		self->aggregates[i] = frame_aggregator_run(self->aggregators[i], batch);
	for (int i = 0; i < spec->function_count; i++)
	{
		const WindowFunction *function = &spec->functions[i];

		self->results[i] = function->kind == WINDOW_AGGREGATE
							   ? self->aggregates[function->aggregation][function->call]
							   : window_function_run(self->functions[i], batch);
	}
}

static const Batch *
window_next(Cursor *cursor)
{
	WindowCursor *self = (WindowCursor *) cursor;
	Window *window = (Window *) cursor->op;
	int input_width = cursor->op->input->shape.width;

	if (!self->has_started)
		self->finder = frame_finder(&window->spec->frame, cursor->lane);
	self->has_started = true;
	window_rows_trim(&window->rows);
	if (self->delivered == self->complete && !self->input_has_ended)
		refill(self);
	if (self->delivered == self->complete && self->input_has_ended)
	{
		for (int i = 0; i < window->spec->aggregation_count; i++)
			frame_aggregator_stop(self->aggregators[i]);
		return NULL;
	}

	int64_t page_end = (self->delivered / BATCH_CAPACITY + 1) * BATCH_CAPACITY;

	cursor->batch.count = run_batch_size(
		cursor->op->run, (self->complete < page_end ? self->complete : page_end) - self->delivered);
	if (cursor->batch.count == 0)
		return &cursor->batch;
	self->batch->first = self->delivered;
	self->batch->count = cursor->batch.count;
	evaluate_functions(self, window->spec);
	for (int i = 0; i < cursor->op->shape.width; i++)
		cursor->batch.columns[i] =
			window->columns[i] < input_width
				? window_rows_slice(&window->rows, window->columns[i], self->delivered)
				: self->results[window->columns[i] - input_width];
	self->delivered += cursor->batch.count;
	return &cursor->batch;
}

static void
window_finish(Operator *op)
{
	Window *window = (Window *) op;

	if (window->rows.file != NULL)
		window_rows_release(&window->rows);
}

static const OperatorMethods window_methods = {
	.prepare = window_prepare,
	.cursor_size = sizeof(WindowCursor),
	.open = window_open,
	.next = window_next,
	.finish = window_finish,
};

Operator *
window_create(OperatorBase base, Operator *input, const WindowSpec *spec, const int *columns)
{
	Window *window = operator_create(base, &window_methods, sizeof(Window));

	window->op.input = input;
	window->spec = spec;
	window->columns = columns;
	return &window->op;
}
