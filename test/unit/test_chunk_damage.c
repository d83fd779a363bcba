/*
 * Damages chunks at random and reads them in every way, under the sanitizers. Each attempt ends
 * well or with SQLSTATE_DATA_CORRUPTED. The environment's FUZZ_ROUNDS makes the run longer.
 */
#include <stdlib.h>

#include "check.h"
#include "codec/header.h"
#include "columns.h"

#define DAMAGES_PER_CHUNK 60

typedef struct Victim
{
	Encoded encoded;
	uint32_t row_count;
	Arena arena;
} Victim;

/* Follows the pointer, as an operator would. */
static void
touch_string(const ByteString *string)
{
	static volatile char sink;

	if (string->length > 0)
		sink = sink ^ string_bytes(string)[0] ^ string_bytes(string)[string->length - 1];
}

static ChunkReader *
open_victim(Victim *victim)
{
	return chunk_open(victim->encoded.bytes, victim->encoded.size, &victim->arena);
}

static void
decode_rows(void *argument)
{
	Victim *victim = argument;
	ChunkReader *chunk = open_victim(victim);
	uint16_t rows[BATCH_CAPACITY];
	uint8_t nulls[BATCH_CAPACITY] = {0};
	ByteString values[BATCH_CAPACITY];
	int count = random_rows(victim->row_count, rows);

	CHECK(strlen(chunk_encoding_name(chunk)) > 0);
	chunk_decode_nulls(chunk, rows, count, nulls);
	(random_below(2) ? chunk_decode : chunk_decode_sparse)(chunk, rows, count, values,
														   &victim->arena);
	for (int i = 0; i < count; i++)
	{
		CHECK(nulls[i] <= 1);
		if (chunk_form(chunk) == CHUNK_STRINGS)
			touch_string(&values[i]);
	}
}

static void
filter_rows(void *argument)
{
	Victim *victim = argument;
	ChunkReader *chunk = open_victim(victim);
	uint64_t mask[CHUNK_MASK_WORDS] = {0};
	uint64_t bits[32];
	int64_t low = ((const ChunkHeader *) victim->encoded.bytes)->rows.words.base / 2 * 2;
	uint32_t size;

	memset(mask, 0xFF, victim->row_count / 8);
	memset(bits, 0xDB, sizeof(bits));
	if (chunk_dictionary(chunk, &size) != NULL)
	{
		uint8_t *accepted = memset(arena_alloc(&victim->arena, size), 1, size);

		accepted[size / 2] = 0;
		chunk_match_codes(chunk, accepted, mask);
	}
	if (chunk_form(chunk) == CHUNK_WORDS && low < INT64_MAX - 2048)
	{
		chunk_match_range(chunk, low, INT64_MAX - 1, mask);
		chunk_match_bitmap(chunk, low, low + (int64_t) random_below(2048), bits, mask);
	}
}

static void
fetch_row(void *argument)
{
	Victim *victim = argument;
	Value value = {.string.length = 0};

	if (chunk_fetch(encoded_read, &victim->encoded, victim->encoded.size,
					random_below(victim->row_count), &victim->arena, &value) &&
		victim->encoded.bytes[offsetof(ChunkHeader, encoding)] >= ENCODING_STRINGS)
		touch_string(&value.string);
}

static Encoded
damaged_copy(const Encoded *original)
{
	size_t size = random_below(10) == 0 ? 1 + random_below(original->size) : original->size;
	uint8_t *bytes = memcpy(malloc(size + CHUNK_PADDING), original->bytes, size + CHUNK_PADDING);

	for (int i = 1 + random_below(3); i > 0; i--)
	{
		size_t at = random_below(random_below(2) ? lesser(size, sizeof(ChunkHeader)) : size);

		if (random_below(3) == 0)
			memset(bytes + at, random_below(2) ? 0xFF : 0, lesser(1 << random_below(9), size - at));
		else
			bytes[at] ^= random_below(2) ? 1U << random_below(8) : check_random();
	}
	return (Encoded){bytes, size, 0};
}

static int
count_refusals(Victim *victim)
{
	static const Action readers[] = {decode_rows, filter_rows, fetch_row};
	int count = 0;

	for (int i = 0; i < 3; i++)
	{
		Failure failure;

		if (attempt(readers[i], victim, &failure))
			continue;
		CHECK(strcmp(failure.sqlstate, SQLSTATE_DATA_CORRUPTED) == 0);
		count++;
	}
	return count;
}

SIMD_TEST(damaged_chunks_are_read_within_bounds_or_refused)
{
	const char *setting = getenv("FUZZ_ROUNDS");
	int rounds = setting != NULL ? atoi(setting) : 8;
	MemoryPool *pool = pool_create((size_t) 256 << 20);
	Victim victim = {.arena = {.pool = pool}};
	int refusal_count = 0;

	for (int round = 0; round < rounds * SHAPE_COUNT; round++)
	{
		victim.row_count = 1 + random_below(3000);

		ChunkInput column = random_column(round % SHAPE_COUNT, victim.row_count, &victim.arena);

		if (random_below(3) == 0)
			add_random_nulls(&column, &victim.arena);

		Encoded original = encode_column(&column, &victim.arena);

		for (int i = 0; i < DAMAGES_PER_CHUNK; i++)
		{
			victim.encoded = damaged_copy(&original);
			refusal_count += count_refusals(&victim);
			free(victim.encoded.bytes);
			arena_release(&victim.arena);
		}
		free(original.bytes);
	}
	CHECK(refusal_count > 0);
	pool_destroy(pool);
}
