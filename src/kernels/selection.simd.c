#include "kernels/selection.h"

#include "kernels/hash.h"

/* With fewer bits than this, a word is cheaper to list bit by bit than byte by byte. */
#define SPARSE_BITS 8

typedef uint16_t EightRows __attribute__((vector_size(16)));

/* The positions of the bits of each byte. */
static EightRows bit_positions[256];

__attribute__((constructor)) static void
list_bit_positions(void)
{
	for (int byte = 0; byte < 256; byte++)
		for (int bit = 0, count = 0; bit < 8; bit++)
			if (byte >> bit & 1)
				bit_positions[byte][count++] = (uint16_t) bit;
}

ALWAYS_INLINE int
list_bits(uint64_t bits, int first, uint16_t *rows)
{
	int count = __builtin_popcountll(bits);

	if (count < SPARSE_BITS)
		for (; bits != 0; bits &= bits - 1)
			*rows++ = (uint16_t) (first + __builtin_ctzll(bits));
	else
		for (int shift = 0; shift < 64; shift += 8)
		{
			unsigned byte = bits >> shift & 0xFF;
			EightRows eight = bit_positions[byte] + (uint16_t) (first + shift);

			memcpy(rows, &eight, sizeof(eight));
			rows += __builtin_popcount(byte);
		}
	return count;
}

static int
true_rows(const int64_t *words, int count, uint16_t *rows)
{
	int found = 0;

	for (int first = 0; first < count; first += 64)
	{
		uint64_t length = count - first < 64 ? count - first : 64;
		uint64_t bits = 0;

		for (uint64_t i = 0; i < length; i++)
			bits |= (uint64_t) (words[first + i] != 0) << i;
		found += list_bits(bits, first, rows + found);
	}
	return found;
}

static int
take_rows(uint64_t *mask, int *word, int word_count, int capacity, uint16_t *rows)
{
	int count = 0;
	int at = *word;

	for (; at < word_count && count + __builtin_popcountll(mask[at]) <= capacity; at++)
	{
		count += list_bits(mask[at], at * 64, rows + count);
		mask[at] = 0;
	}
	if (count == 0 && at < word_count)
		for (; count < capacity; mask[at] &= mask[at] - 1)
			rows[count++] = (uint16_t) (at * 64 + __builtin_ctzll(mask[at]));
	*word = at;
	return count;
}

static void
set_rows(const uint16_t *rows, const uint16_t *picks, int count, uint64_t *mask)
{
	uint64_t bits = 0;
	unsigned word = 0;

	for (int i = 0; i < count; i++)
	{
		unsigned row = rows[picks[i]];

		bits = (bits & -(uint64_t) (row / 64 == word)) | UINT64_C(1) << row % 64;
		word = row / 64;
		mask[word] = bits;
	}
}

static uint32_t
count_bits(const uint64_t *mask, int word_count)
{
	uint32_t count = 0;

	for (int word = 0; word < word_count; word++)
		count += __builtin_popcountll(mask[word]);
	return count;
}

static void
rank_bits(const uint64_t *mask, int word_count, uint32_t before, uint32_t *ranks)
{
	for (int word = 0; word < word_count; word++)
	{
		ranks[word] = before;
		before += __builtin_popcountll(mask[word]);
	}
}

static int
member_rows(const DenseSet *set, const int64_t *keys, int count, uint16_t *rows)
{
	const uint64_t *bits = set->bits;
	uint64_t low = set->low;
	uint64_t span = set->span;
	int found = 0;

	for (int row = 0; row < count; row++)
	{
		uint64_t offset = (uint64_t) keys[row] - low;
		uint64_t inside = offset <= span;

		offset &= -inside;
		rows[found] = (uint16_t) row;
		found += (int) (bits[offset / 64] >> offset % 64 & inside);
	}
	return found;
}

static void
member_ranks(const DenseSet *set, const int64_t *keys, const uint16_t *rows, int count,
			 uint32_t *restrict ranks)
{
	for (int i = 0; i < count; i++)
	{
		uint64_t offset = (uint64_t) keys[rows[i]] - set->low;
		uint64_t below = set->bits[offset / 64] & ((UINT64_C(1) << offset % 64) - 1);

		ranks[i] = set->ranks[offset / 64] + __builtin_popcountll(below);
	}
}

static void
gather_words(const int64_t *words, const uint16_t *rows, int count, int64_t *restrict result)
{
	for (int i = 0; i < count; i++)
		result[i] = words[rows[i]];
}

static void
word_range(const int64_t *words, int count, int64_t *min, int64_t *max)
{
	int64_t low = *min;
	int64_t high = *max;

	for (int i = 0; i < count; i++)
	{
		low = words[i] < low ? words[i] : low;
		high = words[i] > high ? words[i] : high;
	}
	*min = low;
	*max = high;
}

static void
mix_hashes(const int64_t *words, int count, uint64_t *restrict hashes)
{
	for (int i = 0; i < count; i++)
		hashes[i] = hash_word(hashes[i], words[i]);
}

static bool
mark_changes(const Vector *column, ValueKind kind, int count, uint8_t *restrict changes)
{
	const uint16_t *codes = column->codes;
	const uint64_t *words = column->values;
	const uint8_t *nulls = column->nulls;

	if (codes != NULL)
		for (int i = 1; i < count; i++)
			changes[i] |= codes[i] != codes[i - 1];
	else if (kind != VALUE_BYTES)
		for (int i = 1; i < count; i++)
			changes[i] |= words[i] != words[i - 1];
	else
		for (ptrdiff_t i = 1; i < count; i++)
			changes[i] |=
				((words[2 * i] ^ words[2 * i - 2]) | (words[2 * i + 1] ^ words[2 * i - 1])) != 0;
	if (nulls != NULL)
		for (int i = 1; i < count; i++)
			changes[i] |= nulls[i] ^ nulls[i - 1];
	return memchr(changes, 0, count) != NULL;
}

#define DEFINE_APPEND_DIGIT(name, Number)                                                          \
	static void name(const Vector *column, int64_t low, Number radix, int count,                   \
					 Number numbers[restrict])                                                     \
	{                                                                                              \
		const uint16_t *codes = column->codes;                                                     \
		const uint64_t *words = column->values;                                                    \
                                                                                                   \
		if (codes != NULL)                                                                         \
			for (int i = 0; i < count; i++)                                                        \
				numbers[i] = (Number) ((uint64_t) numbers[i] * radix + codes[i]);                  \
		else                                                                                       \
			for (int i = 0; i < count; i++)                                                        \
				numbers[i] = (Number) ((uint64_t) numbers[i] * radix + (words[i] - low));          \
	}

DEFINE_APPEND_DIGIT(append_narrow_digit, uint16_t)
DEFINE_APPEND_DIGIT(append_digit, uint64_t)

const SelectionKernels SIMD_NAME(selection_kernels) = {
	.true_rows = true_rows,
	.take_rows = take_rows,
	.set_rows = set_rows,
	.count_bits = count_bits,
	.rank_bits = rank_bits,
	.member_rows = member_rows,
	.member_ranks = member_ranks,
	.gather_words = gather_words,
	.word_range = word_range,
	.mix_hashes = mix_hashes,
	.mark_changes = mark_changes,
	.append_narrow_digit = append_narrow_digit,
	.append_digit = append_digit,
};
