#include "exec/shortlist.h"

#include "exec/group_table.h"
#include "exec/spill.h"
#include "kernels/decimal.h"

/* Up to these, a double holds a numeric's digits and its power of ten exactly. */
#define EXACT_DIGITS (INT64_C(1) << 53)
#define EXACT_SCALE 22

typedef struct Shortlist
{
	Operator op;
	ShortlistSpec spec;
	GroupFormat format;
} Shortlist;

/* The best rows of a partition so far, as words that ascend. */
typedef struct Leaders
{
	int64_t count;
	uint64_t words[];
} Leaders;

typedef struct ShortlistCursor
{
	Cursor cursor;
	ProgramState *keys;
	GroupTable table;
	bool has_given_up;
	VectorBuffer *buffers;
} ShortlistCursor;

/* Makes a word that is greater only if the value comes later. False if there is none. */
ALWAYS_INLINE bool
order_word(const SortKey *key, int64_t value, uint64_t *word)
{
	if (key->ordering->method == ORDER_INT)
		*word = (uint64_t) (value ^ INT64_MIN);
	else if (key->ordering->method == ORDER_FLOAT)
		*word = float_sort_word((Value){.word = value}.real);
	else if (decimal_tag(value) <= EXACT_SCALE && decimal_digits(value) < EXACT_DIGITS &&
			 decimal_digits(value) > -EXACT_DIGITS)
		*word = float_sort_word((double) decimal_digits(value) /
								(double) decimal_powers[decimal_tag(value)]);
	else
		return false;
	*word = key->descending ? ~*word : *word;
	return true;
}

/* False if the row cannot be among the first. */
ALWAYS_INLINE bool
contend(Leaders *leaders, int length, uint64_t word)
{
	if (leaders->count == length && word >= leaders->words[length - 1])
		return word == leaders->words[length - 1];

	int64_t place = leaders->count < length ? leaders->count++ : length - 1;

	for (; place > 0 && leaders->words[place - 1] > word; place--)
		leaders->words[place] = leaders->words[place - 1];
	leaders->words[place] = word;
	return true;
}

static int
pick_contenders(ShortlistCursor *self, const Batch *batch, uint16_t *picks)
{
	const Shortlist *shortlist = (const Shortlist *) self->cursor.op;
	SortKey key = shortlist->spec.order;
	const Vector *values = &batch->columns[key.column];
	char *groups[BATCH_CAPACITY];
	int count = 0;

	group_table_find(&self->table, program_run(self->keys, batch->columns, batch->count),
					 batch->count, groups);
	for (int row = 0; row < batch->count; row++)
	{
		Leaders *leaders = (Leaders *) (groups[row] + shortlist->format.layout.trailer_offset);
		uint64_t word;

		picks[count] = (uint16_t) row;
		count +=
			vector_is_null(values, row) ||
			!order_word(&key, *(const int64_t *) vector_value(values, VALUE_INT, row), &word) ||
			contend(leaders, shortlist->spec.length, word);
	}
	return count;
}

static void
shortlist_open(Cursor *cursor)
{
	ShortlistCursor *self = (ShortlistCursor *) cursor;
	const Shortlist *shortlist = (const Shortlist *) cursor->op;

	self->keys = lane_start_program(cursor->lane, shortlist->spec.keys);
	self->table = group_table(&shortlist->format, lane_new_arena(cursor->lane));
	self->buffers = vector_buffers(cursor->op->shape, &cursor->lane->arena);
}

static const Batch *
shortlist_next(Cursor *cursor)
{
	ShortlistCursor *self = (ShortlistCursor *) cursor;
	const Batch *batch = cursor_next(cursor->input);
	uint16_t picks[SELECTION_CAPACITY];

	if (!self->has_given_up &&
		(batch == NULL || self->table.arena->held > spill_buffer_size(cursor->op->run)))
	{
		self->has_given_up = true;
		group_table_close(&self->table);
		arena_release(self->table.arena);
	}
	if (self->has_given_up || batch->count == 0)
		return batch;
	cursor->batch.count = pick_contenders(self, batch, picks);
	for (int i = 0; i < cursor->op->shape.width && cursor->batch.count > 0; i++)
		cursor->batch.columns[i] =
			vector_gather(&batch->columns[i], picks, cursor->batch.count, &self->buffers[i]);
	return &cursor->batch;
}

static const OperatorMethods shortlist_methods = {
	.cursor_size = sizeof(ShortlistCursor), .open = shortlist_open, .next = shortlist_next};

Operator *
shortlist_create(Operator *input, ShortlistSpec spec)
{
	Shortlist *shortlist = operator_create((OperatorBase){input->run, NULL, input->shape},
										   &shortlist_methods, sizeof(Shortlist));

	shortlist->op.input = input;
	shortlist->spec = spec;
	shortlist->format = (GroupFormat){
		.run = input->run,
		.layout = row_layout(spec.key_shape, GROUP_HEADER_SIZE,
							 sizeof(Leaders) + spec.length * sizeof(uint64_t), &input->run->arena),
		.key_count = spec.key_shape.width,
		.partition_count = 1};
	return &shortlist->op;
}
