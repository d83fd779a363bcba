/* Chunks give back what went in, by every way of reading them. */
#include <stdlib.h>

#include "check.h"
#include "columns.h"

#define ROUNDS 12

typedef struct Trial
{
	Arena arena;
	ChunkInput column;
	Encoded encoded;
	ChunkReader *chunk;
} Trial;

static void
trial_start(Trial *trial)
{
	*trial = (Trial){.arena = {.pool = pool_create(SIZE_MAX)}};
}

static void
trial_encode(Trial *trial, ChunkInput column)
{
	free(trial->encoded.bytes);
	trial->column = column;
	trial->encoded = encode_column(&column, &trial->arena);
	trial->chunk = chunk_open(trial->encoded.bytes, trial->encoded.size, &trial->arena);
	CHECK_EQUAL(chunk_form(trial->chunk), column.form);
	CHECK_EQUAL(chunk_row_count(trial->chunk), column.row_count);
}

static void
trial_end(Trial *trial)
{
	free(trial->encoded.bytes);
	pool_destroy(trial->arena.pool);
}

static void
for_random_columns(Shape end, void (*check)(Trial *trial))
{
	Trial trial;

	trial_start(&trial);
	for (Shape shape = 0; shape < end; shape++)
	{
		for (int round = 0; round < (shape < SHAPE_PRICES ? 4 * ROUNDS : ROUNDS); round++)
		{
			ChunkInput column = random_column(shape, random_row_count(), &trial.arena);

			if (random_below(3) == 0)
				add_random_nulls(&column, &trial.arena);
			trial_encode(&trial, column);
			for (int i = 0; i < 6; i++)
				check(&trial);
			arena_release(&trial.arena);
		}
	}
	trial_end(&trial);
}

static bool
is_null(const Trial *trial, uint32_t row)
{
	return trial->column.nulls != NULL && trial->column.nulls[row];
}

static void
check_value(const Trial *trial, uint32_t row, const void *values, uint32_t index)
{
	if (trial->column.form == CHUNK_WORDS)
		CHECK_EQUAL(((const int64_t *) values)[index],
					((const int64_t *) trial->column.values)[row]);
	else
		CHECK(string_equal((const ByteString *) values + index,
						   (const ByteString *) trial->column.values + row));
}

static void
check_fetch(Trial *trial, uint32_t row)
{
	Value value;
	bool found =
		chunk_fetch(encoded_read, &trial->encoded, trial->encoded.size, row, &trial->arena, &value);

	CHECK_EQUAL(found, !is_null(trial, row));
	if (found)
		check_value(trial, row, &value, 0);
}

static void
check_rows(Trial *trial, const uint16_t *rows, int count)
{
	ByteString values[BATCH_CAPACITY];
	uint8_t nulls[BATCH_CAPACITY] = {0};
	uint16_t codes[BATCH_CAPACITY];
	ByteString sparse[BATCH_CAPACITY];
	uint32_t size;

	chunk_decode_sparse(trial->chunk, rows, count, sparse, &trial->arena);
	const void *dictionary = chunk_dictionary(trial->chunk, &size);

	CHECK_EQUAL(chunk_dictionary_size(trial->chunk), size);
	chunk_decode_nulls(trial->chunk, rows, count, nulls);
	chunk_decode(trial->chunk, rows, count, values, &trial->arena);
	if (dictionary != NULL)
		chunk_decode_codes(trial->chunk, rows, count, codes);
	for (int i = 0; i < count; i++)
	{
		CHECK_EQUAL(nulls[i], is_null(trial, rows[i]));
		CHECK(dictionary == NULL || codes[i] < size);
		if (nulls[i])
			continue;
		check_value(trial, rows[i], values, i);
		check_value(trial, rows[i], sparse, i);
		if (dictionary != NULL)
			check_value(trial, rows[i], dictionary, codes[i]);
	}
	check_fetch(trial, rows[0]);
	check_fetch(trial, rows[count - 1]);
}

static void
check_random_rows(Trial *trial)
{
	uint16_t rows[BATCH_CAPACITY];

	check_rows(trial, rows, random_rows(trial->column.row_count, rows));
}

SIMD_TEST(any_rows_decode_to_what_was_encoded)
{
	for_random_columns(SHAPE_COUNT, check_random_rows);
}

static bool
has_bit(const uint64_t *bits, uint64_t index)
{
	return bits[index / 64] >> index % 64 & 1;
}

static int64_t
random_bound(const Trial *trial)
{
	if (random_below(8) == 0)
		return random_below(2) ? INT64_MIN : INT64_MAX;
	return ((const uint64_t *) trial->column.values)[random_below(trial->column.row_count)] +
		   random_below(3) - 1;
}

static void
check_word_filter(Trial *trial)
{
	const int64_t *words = trial->column.values;
	int64_t low = random_bound(trial);
	int64_t high = random_bound(trial);
	uint64_t *bits = NULL;
	uint64_t before[CHUNK_MASK_WORDS];
	uint64_t mask[CHUNK_MASK_WORDS];

	random_mask(trial->column.row_count, before);
	memcpy(mask, before, sizeof(mask));
	if (random_below(2) == 0 && low < INT64_MAX - (1 << 20))
	{
		high = low + (int64_t) random_below(2 << random_below(20));
		bits = malloc(((high - low) / 64 + 1) * sizeof(*bits));
		for (int64_t i = 0; i <= (high - low) / 64; i++)
			bits[i] = check_random();
		chunk_match_bitmap(trial->chunk, low, high, bits, mask);
	}
	else
		chunk_match_range(trial->chunk, low, high, mask);
	for (uint32_t row = 0; row < trial->column.row_count; row++)
	{
		if (is_null(trial, row) || words[row] < low || words[row] > high ||
			(bits != NULL && !has_bit(bits, words[row] - low)))
			before[row / 64] &= ~(UINT64_C(1) << row % 64);
	}
	CHECK(memcmp(mask, before, sizeof(mask)) == 0);
	free(bits);
}

SIMD_TEST(ranges_and_bitmaps_keep_exactly_the_matching_rows)
{
	for_random_columns(SHAPE_FEW_STRINGS, check_word_filter);
}

static void
check_code_filter(Trial *trial)
{
	uint32_t size;
	uint64_t before[CHUNK_MASK_WORDS];
	uint64_t mask[CHUNK_MASK_WORDS];

	if (chunk_dictionary(trial->chunk, &size) == NULL)
		return;

	uint8_t *accepted = calloc(size, 1);
	uint32_t end = random_below(size + 1);
	uint64_t odds = 1 + random_below(3);

	for (uint32_t code = random_below(end + 1); code < end; code++)
		accepted[code] = random_below(odds) == 0 ? 1 + random_below(255) : 0;
	random_mask(trial->column.row_count, before);
	chunk_match_codes(trial->chunk, accepted, memcpy(mask, before, sizeof(mask)));
	for (uint32_t row = 0; row < trial->column.row_count; row += 1 + random_below(40))
	{
		uint16_t codes[BATCH_CAPACITY];

		chunk_decode_codes(trial->chunk, &(uint16_t){row}, 1, codes);
		CHECK_EQUAL(has_bit(mask, row),
					has_bit(before, row) && !is_null(trial, row) && accepted[codes[0]]);
	}
	free(accepted);
}

SIMD_TEST(code_filters_keep_exactly_the_accepted_entries)
{
	for_random_columns(SHAPE_PROSE, check_code_filter);
}

static void
check_encoding(Trial *trial, ChunkInput column, const char *name, double max_bits_per_row)
{
	trial_encode(trial, column);
	if (strcmp(chunk_encoding_name(trial->chunk), name) != 0 ||
		trial->encoded.size * 8 > max_bits_per_row * column.row_count)
		check_failed(__FILE__, __LINE__, "expected %s, got %s in %zu bytes", name,
					 chunk_encoding_name(trial->chunk), trial->encoded.size);
	check_random_rows(trial);
}

TEST(words_get_the_encoding_that_fits_them)
{
	static Value values[7][CHUNK_MAX_ROWS / 2];
	static const struct
	{
		const char *name;
		double bits;
	} expected[] = {{"constant", 0.1},   {"packed", 4.1},  {"frames", 8.5}, {"runs", 0.2},
					{"dictionary", 3.1}, {"scaled", 14.1}, {"scaled", 14.1}};
	Trial trial;

	for (int64_t row = 0; row < CHUNK_MAX_ROWS; row++)
	{
		double price = (double) random_below(10000) / 100;
		Value column_values[] = {
			{.word = -7},
			{.word = (int64_t) random_below(16) * 86400000000 - 5},
			{.word = row * 3 + (int64_t) random_below(3)},
			{.word = row / 1000 * 77777},
			{.word = INT64_C(1) << random_below(8) * 7},
			{.real = price},
			{.real = (float) price},
		};

		for (int i = 0; i < 7; i++)
			((int64_t *) values[i])[row] = column_values[i].word;
	}
	trial_start(&trial);
	for (int i = 0; i < 7; i++)
		check_encoding(&trial,
					   (ChunkInput){CHUNK_WORDS, CHUNK_MAX_ROWS, values[i], .is_float = i >= 5},
					   expected[i].name, expected[i].bits);
	trial_end(&trial);
}

static ChunkInput
string_column(Trial *trial, Shape shape, bool is_text, int zstd_level)
{
	ChunkInput column = random_column(shape, 20000, &trial->arena);

	column.is_text = is_text;
	column.zstd_level = zstd_level;
	return column;
}

TEST(strings_get_the_encoding_that_fits_them)
{
	Trial trial;

	trial_start(&trial);
	check_encoding(&trial, string_column(&trial, SHAPE_FEW_STRINGS, true, 1), "dictionary", 5.5);
	check_encoding(&trial, string_column(&trial, SHAPE_PROSE, true, 1), "symbols", 160);
	check_encoding(&trial, string_column(&trial, SHAPE_RECORDS, false, 1), "zstd", 80);
	check_encoding(&trial, string_column(&trial, SHAPE_RECORDS, false, 0), "plain", 2100);
	check_encoding(&trial, string_column(&trial, SHAPE_NOISE, true, 1), "plain", 170);
	trial_end(&trial);
}

TEST(a_column_of_nulls_takes_only_a_header)
{
	static uint8_t nulls[CHUNK_MAX_ROWS];
	static ByteString junk[CHUNK_MAX_ROWS];
	Trial trial;

	memset(nulls, 1, sizeof(nulls));
	memset(junk, 0x5A, sizeof(junk));
	trial_start(&trial);
	check_encoding(&trial, (ChunkInput){CHUNK_WORDS, CHUNK_MAX_ROWS, junk, .nulls = nulls},
				   "constant", 0.03);
	check_encoding(&trial, (ChunkInput){CHUNK_STRINGS, CHUNK_MAX_ROWS, junk, .nulls = nulls},
				   "dictionary", 0.03);
	trial_end(&trial);
}

TEST(long_values_survive_among_short_ones)
{
	Trial trial;

	trial_start(&trial);
	for (size_t size = 100000; size < 30000000; size *= 15)
	{
		ChunkInput column = string_column(&trial, SHAPE_PROSE, true, size > 100000);
		ByteString *strings = (ByteString *) column.values;
		char *text = arena_alloc(&trial.arena, size + 2000);

		for (size_t used = 0; used < size;)
		{
			const ByteString *piece = &strings[random_below(column.row_count)];

			memcpy(text + used, string_bytes(piece), piece->length);
			used += piece->length;
		}
		strings[50] = string_make(text, size);
		column.row_count = 100;
		trial_encode(&trial, column);
		CHECK(trial.encoded.size < size / 3);
		check_rows(&trial, (uint16_t[]){50, 51, 99}, 3);
	}
	trial_end(&trial);
}

TEST(fetching_a_packed_word_takes_two_reads)
{
	Trial trial;

	trial_start(&trial);
	trial_encode(&trial, random_column(SHAPE_PRICES, CHUNK_MAX_ROWS, &trial.arena));
	check_fetch(&trial, 12345);
	CHECK_EQUAL(trial.encoded.read_count, 2);
	trial_end(&trial);
}
