#include "codec/dictionary.h"

#include <stdlib.h>

#include "codec/bit_array.h"
#include "kernels/hash.h"

/*
 * Strings that each appear twice in a full chunk, in random order, show repeats in an eighth of
 * the first TRIAL_SIZE. Those that show less than a twelfth are not worth hashing to the end.
 */
#define TRIAL_SIZE 8192
#define MIN_TRIAL_REPEATS (TRIAL_SIZE / 12)

/* So few entries cost nothing, repeated or not, and let a filter run once per entry. */
#define ALWAYS_WORTH_SIZE 32

/* Open addressing. A slot holds a code plus one, or zero. */
typedef struct CodeTable
{
	uint16_t *slots;
	uint32_t mask;
} CodeTable;

static CodeTable
code_table_make(uint32_t size_limit, Arena *arena)
{
	uint32_t slot_count = 2U << bit_width(size_limit);

	return (CodeTable){arena_new(arena, uint16_t, slot_count), slot_count - 1};
}

static uint16_t *
find_word(CodeTable table, const int64_t *entries, int64_t word)
{
	uint32_t slot = hash_word(0, word) & table.mask;

	while (table.slots[slot] != 0 && entries[table.slots[slot] - 1] != word)
		slot = (slot + 1) & table.mask;
	return &table.slots[slot];
}

static uint16_t *
find_string(CodeTable table, const ByteString *entries, const ByteString *string)
{
	uint32_t slot = hash_string(0, string) & table.mask;

	while (table.slots[slot] != 0 && !string_equal(&entries[table.slots[slot] - 1], string))
		slot = (slot + 1) & table.mask;
	return &table.slots[slot];
}

static int
compare_words(const void *a, const void *b)
{
	int64_t left = *(const int64_t *) a;
	int64_t right = *(const int64_t *) b;

	return (left > right) - (left < right);
}

Dictionary
dictionary_of_words(const int64_t *words, uint32_t count, uint32_t size_limit, Arena *arena)
{
	CodeTable table = code_table_make(size_limit, arena);
	int64_t *entries = arena_array(arena, int64_t, size_limit);
	int64_t *codes = arena_array(arena, int64_t, count);
	uint32_t size = 0;

	for (uint32_t row = 0; row < count; row++)
	{
		uint16_t *slot = find_word(table, entries, words[row]);

		if (*slot == 0)
		{
			if (size == size_limit)
				return (Dictionary){0};
			entries[size] = words[row];
			*slot = ++size;
		}
		codes[row] = *slot - 1;
	}

	int64_t *sorted = arena_copy(arena, entries, size * sizeof(*entries));
	uint16_t *ranks = arena_array(arena, uint16_t, size);

	qsort(sorted, size, sizeof(*sorted), compare_words);
	for (uint32_t rank = 0; rank < size; rank++)
		ranks[*find_word(table, entries, sorted[rank]) - 1] = rank;
	for (uint32_t row = 0; row < count; row++)
		codes[row] = ranks[codes[row]];
	return (Dictionary){size, sorted, codes};
}

Dictionary
dictionary_of_strings(const ByteString *strings, const uint8_t *nulls, uint32_t count, Arena *arena)
{
	uint32_t size_limit = greater(count / 2, ALWAYS_WORTH_SIZE);
	CodeTable table = code_table_make(size_limit, arena);
	ByteString *entries = arena_array(arena, ByteString, size_limit);
	int64_t *codes = arena_array(arena, int64_t, count);
	uint32_t size = 0;
	int64_t code = 0;

	entries[0] = string_make("", 0);
	for (uint32_t row = 0; row < count; row++)
	{
		if (nulls == NULL || !nulls[row])
		{
			uint16_t *slot = find_string(table, entries, &strings[row]);

			if (*slot == 0)
			{
				if (size == size_limit || (size == TRIAL_SIZE && row - size < MIN_TRIAL_REPEATS))
					return (Dictionary){0};
				entries[size] = strings[row];
				*slot = ++size;
			}
			code = *slot - 1;
		}
		codes[row] = code;
	}
	return (Dictionary){greater(size, 1), entries, codes};
}
