#include "exec/row_dictionary.h"

#include "kernels/hash.h"
#include "runtime/crew.h"

#define MAX_ENTRIES (UINT16_MAX - 1)

typedef struct Encoder
{
	ByteString *entries;
	uint32_t size;
	uint16_t *slots; /* one more than an entry's code */
	uint64_t mask;
} Encoder;

static uint16_t
code_of(Encoder *encoder, const ByteString *string)
{
	uint64_t at = hash_string(0, string) & encoder->mask;

	while (encoder->slots[at] != 0 &&
		   !string_equal(&encoder->entries[encoder->slots[at] - 1], string))
		at = (at + 1) & encoder->mask;
	if (encoder->slots[at] == 0)
	{
		encoder->entries[encoder->size++] = *string;
		encoder->slots[at] = (uint16_t) encoder->size;
	}
	return encoder->slots[at] - 1;
}

/* A NULL row holds zeros, which is no value of some types, so it must not become an entry. */
static bool
find_codes(Encoder *encoder, const RowLayout *layout, int column, const RowStore *rows,
		   uint16_t *codes)
{
	for (const RowBlock *block = rows->first; block != NULL; block = block->next, crew_checkpoint())
		for (size_t i = 0; i < (size_t) block->count; i++)
		{
			const char *row = block->rows + i * layout->size;

			if (encoder->size == MAX_ENTRIES)
				return false;
			*codes++ = row_is_null(layout, row, column)
						   ? 0
						   : code_of(encoder, row_value(layout, row, column));
		}
	return encoder->size > 0;
}

Vector
rows_encode(const RowLayout *layout, int column, const RowStore *rows, uint64_t dictionary_id,
			Arena *arena)
{
	Arena scratch = {.pool = arena->pool};
	uint64_t most = rows->count < MAX_ENTRIES ? rows->count : MAX_ENTRIES;
	Encoder encoder = {.entries = arena_alloc(&scratch, most * sizeof(ByteString)),
					   .mask = UINT64_MAX >> __builtin_clzll(2 * most + 1)};
	uint16_t *codes = arena_alloc(&scratch, rows->count * sizeof(uint16_t));
	Vector dictionary = {0};

	encoder.slots = arena_new(&scratch, uint16_t, encoder.mask + 1);
	if (find_codes(&encoder, layout, column, rows, codes))
	{
		for (const RowBlock *block = rows->first; block != NULL; block = block->next)
			for (size_t i = 0; i < (size_t) block->count; i++)
				*(uint16_t *) row_value(layout, block->rows + i * layout->size, column) = *codes++;
		dictionary = (Vector){
			.values = arena_copy(arena, encoder.entries, encoder.size * sizeof(ByteString)),
			.dictionary_size = encoder.size,
			.dictionary_id = dictionary_id};
	}
	arena_release(&scratch);
	return dictionary;
}

Vector
rows_read_codes(const RowLayout *layout, int column, const Vector *dictionary, char *const *rows,
				int count, VectorBuffer *buffer)
{
	int offset = layout->offsets[column];
	uint16_t *codes = buffer_values(buffer);
	Vector vector = *dictionary;

	for (int i = 0; i < count; i++)
		codes[i] = *(const uint16_t *) (rows[i] + offset);
	vector.codes = codes;
	vector.nulls = rows_read_nulls(layout, column, rows, count, buffer);
	return vector;
}
