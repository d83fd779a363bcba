/*
 * The longest symbol at a place is looked up without a branch, in a few tiers. Each tier hashes a
 * prefix of its own length and holds one symbol per slot; a symbol that finds no free slot is
 * simply left out of the table.
 *
 * Learning goes by generations, as in FSST: spell a sample with the current table, count its
 * symbols and their adjacent pairs, and make the next table from those that cover the most text.
 * Codes are wider and symbols longer than there, which needs no escapes and fewer steps to decode.
 */
#include "codec/symbol_table.h"

#include "codec/bit_array.h"
#include "kernels/hash.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define BYTE_SYMBOLS 256

/* Strings are sampled and spelled in pieces, this long at most. */
#define PIECE_LENGTH 256

#define SPELLED_TOGETHER 128

#define MAX_GAIN 1023

static const uint8_t tier_prefixes[SYMBOL_TIERS] = {2, 3, 4, 6, 8, 12};

/* Each generation's sample, in codes per symbol that the table may hold. */
static const uint8_t sample_factors[] = {1, 1, 1, 2, 3, 6};

/* A symbol's length less one, above its code. The larger of two is the longer. */
typedef uint32_t Match;

/* A piece's progress through a batch. */
typedef struct Cursor
{
	uint16_t piece;
	uint16_t start;
	uint16_t at;
	uint16_t end;
} Cursor;

typedef struct Candidate
{
	char bytes[MAX_SYMBOL_LENGTH];
	uint16_t length;
	uint16_t count;
} Candidate;

typedef struct Census
{
	Candidate *candidates;
	uint32_t candidate_count;
	uint16_t *slots; /* a candidate's index plus one, or zero */
	uint32_t slot_mask;
	size_t byte_count;
	size_t code_count;
} Census;

ALWAYS_INLINE uint32_t
match_length(Match match)
{
	return (match >> SYMBOL_CODE_BITS) + 1;
}

ALWAYS_INLINE Symbol
symbol_at(const void *bytes, uint32_t length)
{
	static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
	const char *mask = (const char *) ones_then_zeros + MAX_SYMBOL_LENGTH - length;

	return (Symbol){{load_word(bytes) & load_word(mask),
					 load_word((const char *) bytes + 8) & load_word(mask + 8)}};
}

ALWAYS_INLINE uint32_t
tier_slot(const void *bytes, int tier)
{
	Symbol prefix = symbol_at(bytes, tier_prefixes[tier]);

	return (prefix.words[0] + prefix.words[1] * 5) * UINT64_C(0x9E3779B97F4A7C15) >>
		   (64 - TIER_SLOT_BITS);
}

/* How many leading bytes agree, up to `limit`. */
ALWAYS_INLINE uint32_t
common_length(const Symbol *symbol, const char *bytes, uint32_t limit)
{
#ifdef __SSE2__
	uint32_t equal = _mm_movemask_epi8(_mm_cmpeq_epi8(_mm_loadu_si128((const void *) symbol),
													  _mm_loadu_si128((const void *) bytes)));

	return __builtin_ctz(~equal | 1U << limit);
#else
	uint64_t low = symbol->words[0] ^ load_word(bytes);
	uint64_t high = symbol->words[1] ^ load_word(bytes + 8);

	return lesser(limit, low != 0    ? __builtin_ctzll(low) / 8
						 : high != 0 ? __builtin_ctzll(high) / 8 + 8
									 : MAX_SYMBOL_LENGTH);
#endif
}

ALWAYS_INLINE Match
longest_match(const SymbolTable *table, const char *bytes, size_t available)
{
	uint32_t limit = lesser(available, MAX_SYMBOL_LENGTH);
	Match best = (uint8_t) *bytes;

#pragma GCC unroll 8
	for (int tier = 0; tier < SYMBOL_TIERS; tier++)
	{
		Match match = table->slots[tier][tier_slot(bytes, tier)];
		uint32_t common = common_length(&table->symbols[match % MAX_SYMBOLS], bytes, limit);

		match &= -(Match) (match < common << SYMBOL_CODE_BITS);
		best = match > best ? match : best;
	}
	return best;
}

static void
table_clear(SymbolTable *table)
{
	memset(table->slots, 0, sizeof(table->slots));
	for (table->count = 0; table->count < BYTE_SYMBOLS; table->count++)
	{
		table->symbols[table->count] = (Symbol){{table->count, 0}};
		table->lengths[table->count] = 1;
	}
}

static void
table_add(SymbolTable *table, const Candidate *candidate)
{
	for (int tier = SYMBOL_TIERS - 1; tier >= 0; tier--)
	{
		uint16_t *slot = &table->slots[tier][tier_slot(candidate->bytes, tier)];

		if (tier_prefixes[tier] > candidate->length)
			continue;
		if (*slot == 0)
		{
			*slot = (candidate->length - 1) << SYMBOL_CODE_BITS | table->count;
			memcpy(&table->symbols[table->count], candidate->bytes, sizeof(Symbol));
			table->lengths[table->count++] = candidate->length;
		}
		return;
	}
}

static void
census_count(Census *census, const char *bytes, uint32_t length)
{
	Symbol symbol = symbol_at(bytes, length);
	uint32_t slot = hash_word(symbol.words[1] * 5 + length, symbol.words[0]) & census->slot_mask;

	for (; census->slots[slot] != 0; slot = (slot + 1) & census->slot_mask)
	{
		Candidate *candidate = &census->candidates[census->slots[slot] - 1];

		if (candidate->length == length && memcmp(candidate->bytes, &symbol, sizeof(symbol)) == 0)
		{
			candidate->count++;
			return;
		}
	}

	Candidate *candidate = &census->candidates[census->candidate_count];

	memcpy(candidate->bytes, &symbol, sizeof(symbol));
	candidate->length = length;
	candidate->count = 1;
	census->slots[slot] = ++census->candidate_count;
}

static void
census_take_piece(Census *census, const SymbolTable *table, const char *bytes, size_t size)
{
	uint32_t previous = 0;

	census->byte_count += size;
	for (const char *end = bytes + size; bytes < end; bytes += previous)
	{
		uint32_t length = match_length(longest_match(table, bytes, end - bytes));

		if (length > 1)
			census_count(census, bytes, length);
		if (previous > 0 && previous + length <= MAX_SYMBOL_LENGTH)
			census_count(census, bytes - previous, previous + length);
		census->code_count++;
		previous = length;
	}
}

/*
 * Spells pieces until it has `budget` codes, or as many bytes as the text has. Steps of the golden
 * ratio spread the pieces evenly over the strings, and within long ones.
 */
static void
census_take(Census *census, const SymbolTable *table, const Text *text, size_t budget,
			uint32_t *phase)
{
	memset(census->slots, 0, (census->slot_mask + 1) * sizeof(*census->slots));
	census->candidate_count = census->byte_count = census->code_count = 0;
	while (census->code_count < budget && census->byte_count < text->size)
	{
		uint64_t place = (uint64_t) (*phase += 0x9E3779B9) * text->count;
		uint32_t length = text->lengths[place >> 32];
		uint32_t offset = (place & UINT32_MAX) * length >> 32;
		TextPlace start = {place >> 32, offset - offset % PIECE_LENGTH};
		char piece[PIECE_LENGTH + MAX_SYMBOL_LENGTH];

		census_take_piece(census, table, piece, text_read_piece(text, &start, PIECE_LENGTH, piece));
		budget -= length == 0;
	}
}

/* The bytes that a candidate covered, or 0 if it may well be chance. */
static uint32_t
candidate_gain(const Candidate *candidate)
{
	return lesser((candidate->count - 1) * candidate->length, MAX_GAIN);
}

static void
table_rebuild(SymbolTable *table, const Census *census, uint32_t capacity, uint16_t *next)
{
	uint16_t first[MAX_GAIN + 1] = {0};

	for (uint32_t i = 0; i < census->candidate_count; i++)
	{
		uint32_t gain = candidate_gain(&census->candidates[i]);

		next[i] = first[gain];
		first[gain] = i + 1;
	}
	table_clear(table);
	for (int gain = MAX_GAIN; gain > 0; gain--)
	{
		for (uint32_t i = first[gain]; i != 0 && table->count < capacity; i = next[i - 1])
			table_add(table, &census->candidates[i - 1]);
	}
}

const SymbolTable *
symbol_table_learn(const Text *text, Arena *arena, size_t *code_count)
{
	size_t generation_count = sizeof(sample_factors);
	size_t size = text->size;
	uint32_t code_bits = lesser(greater(bit_width(size / 512), 9), SYMBOL_CODE_BITS);
	size_t capacity = (size_t) 1 << code_bits;
	size_t max_candidates = 2 * (capacity * sample_factors[generation_count - 1] + PIECE_LENGTH);
	SymbolTable *table = arena_array(arena, SymbolTable, 1);
	uint16_t *links = arena_array(arena, uint16_t, max_candidates);
	Census census = {
		.candidates = arena_array(arena, Candidate, max_candidates),
		.slots = arena_array(arena, uint16_t, 2 << bit_width(max_candidates)),
	};
	uint32_t phase = 0;

	table_clear(table);
	for (size_t generation = 0; generation < generation_count; generation++)
	{
		size_t budget = capacity * sample_factors[generation];

		census.slot_mask = (4U << bit_width(budget - 1)) - 1;
		census_take(&census, table, text, budget, &phase);
		table_rebuild(table, &census, capacity, links);
	}
	*code_count = census.byte_count > 0 ? size * census.code_count / census.byte_count : size;
	return table;
}

/*
 * Advances every unfinished piece by one symbol in turn. Each look-up waits for the one before it
 * in its piece, so the processor can overlap only those of different pieces. A piece's codes are
 * written from the place of its first byte on.
 */
static void
spell_together(const SymbolTable *table, const char *bytes, Cursor *cursors, int count,
			   uint16_t *codes, uint16_t *code_counts)
{
	for (uint32_t round = 0; count > 0; round++)
	{
		int unfinished = 0;

		for (int i = 0; i < count; i++)
		{
			Cursor cursor = cursors[i];
			Match match = longest_match(table, bytes + cursor.at, cursor.end - cursor.at);

			codes[cursor.start + round] = match % MAX_SYMBOLS;
			code_counts[cursor.piece] = round + 1;
			cursors[i].at += match_length(match);
		}

		for (int i = 0; i < count; i++)
		{
			Cursor cursor = cursors[i];

			cursors[unfinished] = cursor;
			unfinished += cursor.at < cursor.end;
		}
		count = unfinished;
	}
}

size_t
symbol_table_spell(const SymbolTable *table, const Text *text, TextPlace *place, uint16_t *codes,
				   int64_t *code_counts)
{
	char bytes[SPELLING_BATCH + MAX_SYMBOL_LENGTH];
	Cursor cursors[SPELLED_TOGETHER];
	uint32_t owners[SPELLED_TOGETHER];
	uint16_t starts[SPELLED_TOGETHER];
	uint16_t piece_code_counts[SPELLED_TOGETHER];
	uint16_t size = 0;
	int count = 0;
	size_t total = 0;

	while (place->string < text->count && count < SPELLED_TOGETHER &&
		   size + PIECE_LENGTH <= SPELLING_BATCH)
	{
		owners[count] = place->string;
		starts[count] = size;
		size += text_read_piece(text, place, PIECE_LENGTH, bytes + size);
		cursors[count] = (Cursor){count, starts[count], starts[count], size};
		count += size > starts[count];
	}
	spell_together(table, bytes, cursors, count, codes, piece_code_counts);
	for (int i = 0; i < count; i++)
	{
		memmove(codes + total, codes + starts[i], piece_code_counts[i] * sizeof(*codes));
		total += piece_code_counts[i];
		code_counts[owners[i]] += piece_code_counts[i];
	}
	return total;
}
