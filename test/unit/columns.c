#include "columns.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "check.h"

#define LENGTH_OF(array) (sizeof(array) / sizeof(*(array)))

uint64_t
random_below(uint64_t limit)
{
	return check_random() % limit;
}

static uint64_t
random_bits(int width)
{
	return width == 0 ? 0 : check_random() >> (64 - width);
}

uint32_t
random_row_count(void)
{
	static const uint32_t edges[] = {1, 2, 15, 17, 63, 64, 65, 2048, 2049, 65535, 65536};

	return random_below(3) == 0 ? edges[random_below(LENGTH_OF(edges))] : 1 + random_below(9000);
}

static void
fill_integers(Shape shape, int64_t *words, uint32_t count)
{
	static const uint64_t strides[] = {1, 1, 1, 3, 64, 6400, 86400000000};
	static const int64_t bases[] = {0, -1000, INT64_MIN, INT64_MAX - 1000, 1234567890123};
	uint64_t stride = strides[random_below(LENGTH_OF(strides))];
	uint64_t base = bases[random_below(LENGTH_OF(bases))];
	int width = 1 + random_below(random_below(2) ? 64 : 24);
	uint64_t variety = 2 + random_below(random_below(2) ? 10 : 400);
	uint64_t steps = 0;

	for (uint32_t row = 0; row < count; row++)
	{
		if (shape == SHAPE_UNIFORM || (shape == SHAPE_RUNS && random_below(variety * 4) == 0))
			steps = random_bits(width);
		else if (shape == SHAPE_SORTED)
			steps += random_bits(1 + width / 2);
		else if (shape == SHAPE_FEW_WORDS)
			steps = (random_below(variety) * UINT64_C(0x9E3779B97F4A7C15)) >> (64 - width);
		words[row] = (int64_t) (base + stride * steps);
	}
}

static void
fill_floats(Shape shape, double *reals, uint32_t count)
{
	static const double oddities[] = {NAN, -NAN, INFINITY, -INFINITY, -0.0, 5e-324, 1e308, 1 / 3.0};
	double scale = pow(10, random_below(5));
	bool single = random_below(2);

	for (uint32_t row = 0; row < count; row++)
	{
		double real = ((double) random_below(200000) - 50000) / scale;

		reals[row] = single ? (double) (float) real : real;
	}
	if (shape == SHAPE_ODD_FLOATS)
		reals[random_below(count)] = oddities[random_below(LENGTH_OF(oddities))];
}

/* The same seed gives the same words. */
static int
write_prose(char *text, uint64_t seed)
{
	static const char *const words[] = {"river ",    "stones ",  "a ",           "größer ",
										"lantern, ", "夜空",     "over ",        "        ",
										"we ",       "\xFF\xFE", "unmistakably "};
	int length = 0;

	for (seed *= UINT64_C(0x9E3779B97F4A7C15); seed > 0; seed /= 37)
		length += sprintf(text + length, "%s", words[seed % LENGTH_OF(words)]);
	return length;
}

static int
write_string(Shape shape, char *text, uint64_t variety)
{
	int length = 0;

	switch (shape)
	{
		case SHAPE_FEW_STRINGS:
			length = random_below(variety % 30);
			memset(text, length % 3, length);
			return length;
		case SHAPE_REPEATED_PROSE:
			return write_prose(text, random_below(variety * 20));
		case SHAPE_PROSE:
			for (int i = random_below(50) == 0 ? 8 : 1; i > 0; i--)
				length += write_prose(text + length, check_random());
			return random_below(20) == 0 ? (int) random_below(14) : length;
		case SHAPE_RECORDS:
			return sprintf(text, "{\"id\": %d, \"kind\": \"reading\", \"note\": \"%*s\"}",
						   (int) random_below(1000000), (int) variety, "none");
		default:
			length = variety % 2 ? 16 : random_below(40);
			for (int i = 0; i < length; i++)
				text[i] = (char) check_random();
			return length;
	}
}

static void
fill_strings(Shape shape, ByteString *strings, uint32_t count, Arena *arena)
{
	uint64_t variety = 30 * random_below(7) + 1 + random_below(29);
	char text[2000];

	for (uint32_t row = 0; row < count; row++)
	{
		int length = write_string(shape, text, variety);

		strings[row] = string_make(arena_copy(arena, text, length), length);
	}
}

ChunkInput
random_column(Shape shape, uint32_t row_count, Arena *arena)
{
	void *values = arena_alloc(arena, row_count * sizeof(ByteString));
	ChunkInput column = {
		.form = shape >= SHAPE_FEW_STRINGS ? CHUNK_STRINGS : CHUNK_WORDS,
		.row_count = row_count,
		.values = values,
		.is_float = shape == SHAPE_PRICES || shape == SHAPE_ODD_FLOATS,
		.is_text = shape >= SHAPE_FEW_STRINGS && random_below(4) > 0,
		.zstd_level = random_below(4) > 0,
	};

	if (column.form == CHUNK_STRINGS)
		fill_strings(shape, values, row_count, arena);
	else if (column.is_float)
		fill_floats(shape, values, row_count);
	else
		fill_integers(shape, values, row_count);
	return column;
}

/* Of 1,000. */
static uint64_t
random_density(void)
{
	static const uint64_t densities[] = {0, 2, 20, 150, 500, 900, 995, 1000, 1000};

	return densities[random_below(LENGTH_OF(densities))];
}

void
add_random_nulls(ChunkInput *column, Arena *arena)
{
	uint8_t *nulls = arena_alloc(arena, column->row_count);
	size_t width = column->form == CHUNK_WORDS ? sizeof(int64_t) : sizeof(ByteString);
	uint64_t density = random_density();

	for (uint32_t row = 0; row < column->row_count; row++)
	{
		nulls[row] = random_below(1000) < density;
		if (nulls[row])
			memset((char *) column->values + row * width, 0x5A, width);
	}
	column->nulls = nulls;
}

int
random_rows(uint32_t row_count, uint16_t rows[BATCH_CAPACITY])
{
	uint64_t density = random_density();
	int limit = random_below(2) ? BATCH_CAPACITY : 1 + random_below(100);
	int count = 1;

	rows[0] = random_below(4) == 0 ? 0 : random_below(row_count);
	for (uint32_t row = rows[0] + 1; row < row_count && count < limit; row++)
	{
		if (random_below(1000) < density)
			rows[count++] = row;
	}
	return count;
}

void
random_mask(uint32_t row_count, uint64_t mask[CHUNK_MASK_WORDS])
{
	uint64_t density = random_density();

	memset(mask, 0, CHUNK_MASK_WORDS * sizeof(*mask));
	for (uint32_t row = 0; row < row_count; row++)
		mask[row / 64] |= (uint64_t) (random_below(1000) < density) << row % 64;
}

Encoded
encode_column(const ChunkInput *column, Arena *arena)
{
	Encoded encoded = {0};
	const void *bytes = chunk_encode(column, arena, &encoded.size);

	encoded.bytes = calloc(1, encoded.size + CHUNK_PADDING);
	memcpy(encoded.bytes, bytes, encoded.size);
	return encoded;
}

void
encoded_read(void *source, size_t offset, size_t length, void *destination)
{
	Encoded *encoded = source;

	CHECK(offset <= encoded->size && length <= encoded->size - offset);
	memcpy(destination, encoded->bytes + offset, length);
	encoded->read_count++;
}
