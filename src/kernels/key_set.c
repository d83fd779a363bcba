#include "kernels/key_set.h"

#include "kernels/hash.h"

/* Words this close together get a byte each. */
#define DENSE_SPAN 16384

/* Up to this many short strings are all compared, which needs no branch. */
#define FEW_STRINGS 12

/*
 * Open addressing, at most a quarter full, so that most look-ups end at the first slot. The first
 * key is kept out of the table, and marks its free slots.
 */
struct KeySet
{
	ValueKind kind;
	Value first;
	uint64_t mask;
	void *slots;
	int few_count; /* if not 0, `slots` merely lists so many short strings */

	int64_t least;
	uint64_t span;
	uint8_t *present; /* per word from `least` to `least + span`, then a 0; or NULL */
};

/* The slot that holds `key`, or else the free one where it belongs. */
ALWAYS_INLINE int64_t *
find_word(const KeySet *set, int64_t key)
{
	int64_t *slots = set->slots;
	uint64_t at = hash_word(0, key) & set->mask;

	while (slots[at] != key && slots[at] != set->first.word)
		at = (at + 1) & set->mask;
	return &slots[at];
}

ALWAYS_INLINE ByteString *
find_string(const KeySet *set, const ByteString *key)
{
	ByteString *slots = set->slots;
	uint64_t at = hash_string(0, key) & set->mask;

	while (memcmp(slots[at].words, set->first.string.words, sizeof(key->words)) != 0 &&
		   !string_equal(&slots[at], key))
		at = (at + 1) & set->mask;
	return &slots[at];
}

static bool
fill_dense(KeySet *set, const int64_t *keys, int count, Arena *arena)
{
	int64_t greatest = keys[0];

	set->least = keys[0];
	for (int i = 1; i < count; i++)
	{
		set->least = keys[i] < set->least ? keys[i] : set->least;
		greatest = keys[i] > greatest ? keys[i] : greatest;
	}
	set->span = (uint64_t) greatest - (uint64_t) set->least;
	if (set->span > DENSE_SPAN + 16 * (uint64_t) count)
		return false;
	set->present = arena_alloc_zero(arena, set->span + 2);
	for (int i = 0; i < count; i++)
		set->present[keys[i] - set->least] = 1;
	return true;
}

static bool
fill_few(KeySet *set, const ByteString *keys, int count, Arena *arena)
{
	for (int i = 0; i < count; i++)
		if (count > FEW_STRINGS || keys[i].length > STRING_INLINE_LENGTH)
			return false;
	set->slots = arena_copy(arena, keys, sizeof(*keys) * count);
	set->few_count = count;
	return true;
}

ALWAYS_INLINE bool
is_among_few(const KeySet *set, const ByteString *key)
{
	const ByteString *few = set->slots;
	bool found = false;

	for (int i = 0; i < set->few_count; i++)
		found |= ((few[i].words[0] ^ key->words[0]) | (few[i].words[1] ^ key->words[1])) == 0;
	return found;
}

const KeySet *
key_set_create(ValueKind kind, const void *keys, int count, Arena *arena)
{
	KeySet *set = arena_new(arena, KeySet, 1);
	const int64_t *words = keys;
	const ByteString *strings = keys;
	size_t width = value_width(kind);

	set->kind = kind;
	if (kind == VALUE_BYTES ? fill_few(set, strings, count, arena)
							: fill_dense(set, words, count, arena))
		return set;
	memcpy(&set->first, keys, width);
	for (set->mask = 63; set->mask < 4 * (uint64_t) count;)
		set->mask = 2 * set->mask + 1;
	set->slots = arena_alloc(arena, width * (set->mask + 1));
	for (uint64_t i = 0; i <= set->mask; i++)
		memcpy((char *) set->slots + width * i, keys, width);
	for (int i = 1; i < count; i++)
		if (kind != VALUE_BYTES)
			*find_word(set, words[i]) = words[i];
		else if (!string_equal(&strings[i], &strings[0]))
			*find_string(set, &strings[i]) = strings[i];
	return set;
}

void
key_set_contains(KernelCall *call)
{
	const KernelCall fixed = *call;
	const KeySet set = call->data != NULL ? *(const KeySet *) call->data
										  : **(const KeySet *const *) call->operands[1].values;
	const int64_t *words = call->operands[0].values;
	const ByteString *strings = call->operands[0].values;
	int64_t *result = call->result;

	if (set.present != NULL)
		for (int row = 0; row < fixed.count; row++)
		{
			uint64_t place = (uint64_t) words[row] - (uint64_t) set.least;

			result[row] = set.present[place <= set.span ? place : set.span + 1];
		}
	else if (set.few_count > 0)
		for_each_row (row, &fixed)
			result[row] = is_among_few(&set, &strings[row]);
	else if (set.kind != VALUE_BYTES)
		for_each_row (row, &fixed)
			result[row] = *find_word(&set, words[row]) == words[row];
	else
		for_each_row (row, &fixed)
			result[row] = string_equal(find_string(&set, &strings[row]), &strings[row]);
}
