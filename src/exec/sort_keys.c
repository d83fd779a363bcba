#include "exec/sort_keys.h"

#include "kernels/decimal.h"
#include "kernels/hash.h"
#include "runtime/prefault.h"

#define SIGN_BIT (UINT64_C(1) << 63)
#define CHECKPOINT_INTERVAL 16384

typedef struct RowSort
{
	SortEntry *entries;
	uint64_t count;
	const RowLayout *layout;
	SortOrder order;
	int lanes;
	MemoryPool *pool;

	int worded_keys; /* the first keys have their words in the rows */
	int packed_keys; /* of those, the first are wholly in the entries' words */
	int free_bits;
} RowSort;

typedef struct DistinctValue
{
	const void *value;
	uint64_t rank;
} DistinctValue;

RowLayout
sort_row_layout(Shape shape, SortOrder order, Arena *arena)
{
	return row_layout(shape, sizeof(uint64_t), order.key_count * sizeof(uint64_t), arena);
}

bool
sort_order_needs_backend(SortOrder order)
{
	for (int i = 0; i < order.key_count; i++)
		if (order.keys[i].ordering->needs_backend)
			return true;
	return false;
}

#define THREE_WAY(a, b) (((a) > (b)) - ((a) < (b)))

/* A NULL value is passed as NULL. */
ALWAYS_INLINE int
compare_key(const SortKey *key, const void *a, const void *b)
{
	if (a == NULL || b == NULL)
		return ((a == NULL) - (b == NULL)) * (key->nulls_first ? -1 : 1);
	int order = key->ordering->method == ORDER_INT
					? THREE_WAY(*(const int64_t *) a, *(const int64_t *) b)
					: key->ordering->compare(key->ordering, a, b);

	return key->descending ? -THREE_WAY(order, 0) : order;
}

ALWAYS_INLINE const void *
key_value(const RowLayout *layout, const char *row, const SortKey *key)
{
	return row_is_null(layout, row, key->column) ? NULL : row_value(layout, row, key->column);
}

int
sort_order_compare(SortOrder order, const Vector *columns, int index, const RowLayout *layout,
				   const char *row)
{
	int result = 0;

	for (int i = 0; i < order.key_count && result == 0; i++)
	{
		const SortKey *key = &order.keys[i];
		const Vector *column = &columns[key->column];
		const void *value = vector_value(column, layout->shape.kinds[key->column], index);

		result = compare_key(key, vector_is_null(column, index) ? NULL : value,
							 key_value(layout, row, key));
	}
	return result;
}

static uint64_t *
key_word(const RowSort *sort, const void *row, int key)
{
	return (uint64_t *) ((char *) row + sort->layout->trailer_offset) + key;
}

static void
pace(uint64_t done)
{
	if (done % CHECKPOINT_INTERVAL == CHECKPOINT_INTERVAL - 1)
		crew_checkpoint();
}

/* False unless the values are integers, floats, or numerics of one scale that fit a word. */
static bool
write_direct_words(RowSort *sort, int index)
{
	const SortKey *key = &sort->order.keys[index];
	OrderingMethod method = key->ordering->method;
	int scale = -1;

	if (method == ORDER_BYTES || method == ORDER_CUSTOM)
		return false;
	for (uint64_t i = 0; i < sort->count; pace(i++))
	{
		const int64_t *value = key_value(sort->layout, sort->entries[i].item, key);

		if (value == NULL)
			continue;
		if (method == ORDER_DECIMAL)
		{
			if (decimal_is_boxed(*value) || (scale >= 0 && decimal_tag(*value) != scale))
				return false;
			scale = decimal_tag(*value);
		}
		*key_word(sort, sort->entries[i].item, index) =
			method == ORDER_FLOAT
				? float_sort_word(*(const double *) value)
				: (method == ORDER_INT ? *value : decimal_digits(*value)) ^ SIGN_BIT;
	}
	return true;
}

static uint64_t
byte_prefix(const ByteString *string)
{
	uint64_t prefix = 0;

	memcpy(&prefix, string_bytes(string), string->length < 8 ? string->length : 8);
	return __builtin_bswap64(prefix);
}

/* Gives the entries the prefixes of their ordering, if all have one. */
static void
write_prefixes(const Ordering *ordering, SortEntry *distinct, uint64_t count)
{
	uint64_t done = 0;

	while (done < count &&
		   ordering->prefix(ordering, ((DistinctValue *) distinct[done].item)->value,
							&distinct[done].word))
		pace(done++);
	for (uint64_t i = 0; done < count && i <= done; i++)
		distinct[i].word = 0;
}

static int
compare_distinct(const void *ordering, const void *a, const void *b)
{
	return ((const Ordering *) ordering)
		->compare(ordering, ((const DistinctValue *) a)->value, ((const DistinctValue *) b)->value);
}

/* Lists the key's distinct images, and points each row's word at its own. */
static uint64_t
list_distinct(RowSort *sort, int index, SortEntry *distinct, Arena *arena)
{
	const SortKey *key = &sort->order.keys[index];
	bool is_string = sort->layout->shape.kinds[key->column] == VALUE_BYTES;
	uint64_t mask = UINT64_MAX >> __builtin_clzll(2 * sort->count + 1);
	DistinctValue **slots = arena_new(arena, DistinctValue *, mask + 1);
	uint64_t count = 0;

	prefault(slots, (mask + 1) * sizeof(DistinctValue *), 1);
	for (uint64_t i = 0; i < sort->count; pace(i++))
	{
		const void *value = key_value(sort->layout, sort->entries[i].item, key);

		if (value == NULL)
			continue;
		uint64_t at = is_string ? hash_string(0, value) : hash_word(0, *(const uint64_t *) value);

		for (at &= mask; slots[at] != NULL; at = (at + 1) & mask)
			if (is_string ? string_equal(slots[at]->value, value)
						  : memcmp(slots[at]->value, value, sizeof(uint64_t)) == 0)
				break;
		if (slots[at] == NULL)
		{
			slots[at] = arena_copy(arena, &(DistinctValue){value, 0}, sizeof(DistinctValue));
			distinct[count++] = (SortEntry){
				key->ordering->method == ORDER_BYTES ? byte_prefix(value) : 0, slots[at]};
		}
		*key_word(sort, sort->entries[i].item, index) = (uintptr_t) slots[at];
	}
	return count;
}

static void
write_ranks(RowSort *sort, int index)
{
	const SortKey *key = &sort->order.keys[index];
	Arena arena = {.pool = sort->pool};
	SortEntry *distinct = arena_alloc(&arena, sort->count * sizeof(SortEntry));
	uint64_t count = list_distinct(sort, index, distinct, &arena);
	uint64_t rank = 0;

	if (key->ordering->prefix != NULL)
		write_prefixes(key->ordering, distinct, count);
	sort_entries(distinct, count, (TieBreak){compare_distinct, key->ordering},
				 count > BATCH_CAPACITY ? sort->lanes : 1, sort->pool);
	for (uint64_t i = 1; i < count; pace(i++))
	{
		rank += distinct[i - 1].word != distinct[i].word ||
				compare_distinct(key->ordering, distinct[i - 1].item, distinct[i].item) != 0;
		((DistinctValue *) distinct[i].item)->rank = rank;
	}
	for (uint64_t i = 0; i < sort->count; pace(i++))
	{
		uint64_t *word = key_word(sort, sort->entries[i].item, index);

		if (key_value(sort->layout, sort->entries[i].item, key) != NULL)
			*word = ((DistinctValue *) *word)->rank;
	}
	arena_release(&arena);
}

/* The digits of a row, from the most significant: for each key two, then its morsel. */
typedef struct Digit
{
	const SortKey *key; /* NULL for the morsel */
	int index;
	bool is_null_flag;
} Digit;

/* False if the digit does not matter, because its key is NULL. */
ALWAYS_INLINE bool
read_digit(const RowSort *sort, Digit digit, const char *row, uint64_t *value)
{
	bool is_null = digit.key != NULL && row_is_null(sort->layout, row, digit.key->column);

	if (digit.key == NULL)
		*value = *(const uint64_t *) row;
	else if (digit.is_null_flag)
		*value = is_null != digit.key->nulls_first;
	else
		*value = *key_word(sort, row, digit.index) ^ -(uint64_t) digit.key->descending;
	return digit.is_null_flag || !is_null;
}

/* Appends as much of a digit to the entries' words as fits. Returns whether that was all. */
static bool
pack_digit(RowSort *sort, Digit digit)
{
	uint64_t min = UINT64_MAX;
	uint64_t max = 0;
	uint64_t value;

	for (uint64_t i = 0; i < sort->count; pace(i++))
		if (read_digit(sort, digit, sort->entries[i].item, &value))
		{
			min = value < min ? value : min;
			max = value > max ? value : max;
		}
	if (min >= max)
		return true;
	int bits = 64 - __builtin_clzll(max - min);
	int dropped = bits > sort->free_bits ? bits - sort->free_bits : 0;

	sort->free_bits -= bits - dropped;
	for (uint64_t i = 0; i < sort->count && dropped < bits; pace(i++))
		if (read_digit(sort, digit, sort->entries[i].item, &value))
			sort->entries[i].word |= (value - min) >> dropped << sort->free_bits;
	return dropped == 0;
}

static bool
pack_key(RowSort *sort, int index)
{
	const SortKey *key = &sort->order.keys[index];

	return (!sort->layout->has_nulls[key->column] || pack_digit(sort, (Digit){key, index, true})) &&
		   pack_digit(sort, (Digit){key, index, false});
}

static int
compare_rows(const void *context, const void *a, const void *b)
{
	const RowSort *sort = context;

	for (int i = sort->packed_keys; i < sort->order.key_count; i++)
	{
		const SortKey *key = &sort->order.keys[i];
		const void *left = key_value(sort->layout, a, key);
		const void *right = key_value(sort->layout, b, key);
		int order = i < sort->worded_keys && left != NULL && right != NULL
						? THREE_WAY(*key_word(sort, a, i), *key_word(sort, b, i)) *
							  (key->descending ? -1 : 1)
						: compare_key(key, left, right);

		if (order != 0)
			return order;
	}
	return THREE_WAY(*(const uint64_t *) a, *(const uint64_t *) b);
}

int
sort_order_compare_rows(SortOrder order, const RowLayout *layout, const char *a, const char *b)
{
	return compare_rows(&(RowSort){.layout = layout, .order = order}, a, b);
}

SortEntry *
sort_rows(const RowStore *rows, const RowLayout *layout, SortOrder order, bool ranks, int lanes,
		  Arena *arena)
{
	SortEntry *entries = arena_alloc(arena, rows->count * sizeof(SortEntry));
	RowSort sort = {entries, 0, layout, order, lanes, arena->pool, .free_bits = 64};

	for (RowBlock *block = rows->first; block != NULL; block = block->next, crew_checkpoint())
		for (size_t i = 0; i < (size_t) block->count; i++)
			entries[sort.count++] = (SortEntry){0, block->rows + i * layout->size};

	/* Once the word is full it tells most rows apart, and more keys are not worth preparing. */
	while (sort.worded_keys == sort.packed_keys && sort.packed_keys < order.key_count)
	{
		if (!write_direct_words(&sort, sort.packed_keys))
		{
			if (!ranks)
				break;
			write_ranks(&sort, sort.packed_keys);
		}
		sort.worded_keys++;
		sort.packed_keys += pack_key(&sort, sort.packed_keys);
	}
	bool decided = sort.packed_keys == order.key_count && pack_digit(&sort, (Digit){0});

	sort_entries(entries, sort.count, (TieBreak){decided ? NULL : compare_rows, &sort}, lanes,
				 arena->pool);
	return entries;
}
