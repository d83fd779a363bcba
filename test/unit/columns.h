/* Random columns of many shapes, for the tests of the codec. */
#ifndef LASER_TEST_COLUMNS_H
#define LASER_TEST_COLUMNS_H

#include "codec/chunk.h"

typedef enum Shape
{
	SHAPE_CONSTANT,
	SHAPE_UNIFORM,
	SHAPE_SORTED,
	SHAPE_RUNS,
	SHAPE_FEW_WORDS,
	SHAPE_PRICES,
	SHAPE_ODD_FLOATS,
	SHAPE_FEW_STRINGS, /* the first shape of strings */
	SHAPE_REPEATED_PROSE,
	SHAPE_PROSE,
	SHAPE_RECORDS,
	SHAPE_NOISE,
	SHAPE_COUNT
} Shape;

typedef struct Encoded
{
	uint8_t *bytes; /* from malloc(), with exactly the promised padding */
	size_t size;
	int read_count; /* of encoded_read() */
} Encoded;

uint64_t random_below(uint64_t limit);

/* Favours the edges of blocks, batches and chunks. */
uint32_t random_row_count(void);

ChunkInput random_column(Shape shape, uint32_t row_count, Arena *arena);

/* Scatters NULLs, and puts junk under them. */
void add_random_nulls(ChunkInput *column, Arena *arena);

/* A batch of ascending rows, of any density. Returns their number. */
int random_rows(uint32_t row_count, uint16_t rows[BATCH_CAPACITY]);

void random_mask(uint32_t row_count, uint64_t mask[CHUNK_MASK_WORDS]);

Encoded encode_column(const ChunkInput *column, Arena *arena);

/* A ChunkRead over an Encoded. */
void encoded_read(void *source, size_t offset, size_t length, void *destination);

#endif
