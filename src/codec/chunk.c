/* Chunks stored plainly: a header, a byte per row for NULLs, a word per row, then string bytes. */
#include "codec/chunk.h"

#include "runtime/failure.h"

typedef struct Header
{
	uint32_t form;
	uint32_t row_count;
	uint64_t has_nulls;
} Header;

struct ChunkReader
{
	Header header;
	const int64_t *words; /* for strings: the offset above the length */
	const uint8_t *nulls;
	const char *data;
	size_t size;
};

static void
require(bool condition)
{
	if (!condition)
		fail(SQLSTATE_DATA_CORRUPTED, "column chunk is damaged");
}

const void *
chunk_encode(const ChunkInput *input, Arena *arena, size_t *size)
{
	const ByteString *strings = input->values;
	uint32_t count = input->row_count;
	size_t end = sizeof(Header) + (size_t) count * 9;

	*size = end;
	for (uint32_t row = 0; row < count && input->form == CHUNK_STRINGS; row++)
		*size += input->nulls != NULL && input->nulls[row] ? 0 : strings[row].length;

	Header *header = arena_alloc_zero(arena, *size);
	int64_t *words = (int64_t *) (header + 1);
	uint8_t *nulls = (uint8_t *) (words + count);

	*header = (Header){input->form, count, false};
	for (uint32_t row = 0; row < count; row++)
	{
		if (input->nulls != NULL && input->nulls[row])
			header->has_nulls = nulls[row] = 1;
		else if (input->form == CHUNK_WORDS)
			words[row] = ((const int64_t *) input->values)[row];
		else
		{
			words[row] = (int64_t) (end << 32 | strings[row].length);
			memcpy((char *) header + end, string_bytes(&strings[row]), strings[row].length);
			end += strings[row].length;
		}
	}
	return header;
}

ChunkReader *
chunk_open(const void *data, size_t size, Arena *arena)
{
	ChunkReader *chunk = arena_new(arena, ChunkReader, 1);
	const Header *header = data;

	require(size >= sizeof(Header) && size >= sizeof(Header) + (size_t) header->row_count * 9);
	const int64_t *words = (const int64_t *) (header + 1);

	*chunk =
		(ChunkReader){*header, words, (const uint8_t *) (words + header->row_count), data, size};
	return chunk;
}

ChunkForm
chunk_form(const ChunkReader *chunk)
{
	return chunk->header.form;
}

uint32_t
chunk_row_count(const ChunkReader *chunk)
{
	return chunk->header.row_count;
}

const char *
chunk_encoding_name(const ChunkReader *chunk)
{
	(void) chunk;
	return "plain";
}

bool
chunk_decode_nulls(ChunkReader *chunk, const uint16_t *rows, int count, uint8_t *nulls)
{
	for (int i = 0; i < count && chunk->header.has_nulls; i++)
		nulls[i] = chunk->nulls[rows[i]];
	return chunk->header.has_nulls;
}

void
chunk_decode(ChunkReader *chunk, const uint16_t *rows, int count, void *values, Arena *strings)
{
	(void) strings;
	for (int i = 0; i < count; i++)
	{
		uint64_t word = chunk->words[rows[i]];

		if (chunk->header.form == CHUNK_WORDS)
			((uint64_t *) values)[i] = word;
		else
		{
			require((word >> 32) + (uint32_t) word <= chunk->size);
			((ByteString *) values)[i] = string_make(chunk->data + (word >> 32), (uint32_t) word);
		}
	}
}

void
chunk_decode_codes(ChunkReader *chunk, const uint16_t *rows, int count, uint16_t *codes)
{
	(void) chunk, (void) rows, (void) count, (void) codes;
	fail(SQLSTATE_INTERNAL, "column chunk has no dictionary");
}

const void *
chunk_dictionary(ChunkReader *chunk, uint32_t *size)
{
	(void) chunk, (void) size;
	return NULL;
}

void
chunk_match_bitmap(ChunkReader *chunk, int64_t low, int64_t high, const uint64_t *bits,
				   uint64_t *mask)
{
	for (uint32_t row = 0; row < chunk->header.row_count; row++)
	{
		int64_t word = chunk->words[row];
		uint64_t bit = (uint64_t) word - low;

		if (chunk->nulls[row] || word < low || word > high ||
			(bits != NULL && !(bits[bit / 64] >> bit % 64 & 1)))
			mask[row / 64] &= ~(UINT64_C(1) << row % 64);
	}
}

void
chunk_match_range(ChunkReader *chunk, int64_t low, int64_t high, uint64_t *mask)
{
	chunk_match_bitmap(chunk, low, high, NULL, mask);
}

void
chunk_match_codes(ChunkReader *chunk, const uint8_t *accepted, uint64_t *mask)
{
	(void) chunk, (void) accepted, (void) mask;
	fail(SQLSTATE_INTERNAL, "column chunk has no dictionary");
}

bool
chunk_fetch(ChunkRead read, void *source, size_t size, uint32_t row, Arena *arena, Value *value)
{
	Header header;
	uint8_t null;

	require(size >= sizeof(header));
	read(source, 0, sizeof(header), &header);
	require(row < header.row_count && size >= sizeof(header) + (size_t) header.row_count * 9);
	read(source, sizeof(header) + (size_t) header.row_count * 8 + row, 1, &null);
	read(source, sizeof(header) + (size_t) row * 8, 8, &value->word);
	if (!null && header.form == CHUNK_STRINGS)
	{
		size_t offset = (uint64_t) value->word >> 32;
		uint32_t length = (uint32_t) value->word;

		require(offset + length <= size);
		char *bytes = arena_alloc(arena, length + 1);

		read(source, offset, length, bytes);
		value->string = string_make(bytes, length);
	}
	return !null;
}
