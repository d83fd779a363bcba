#include "exec/morsel.h"

#include "kernels/decimal.h"
#include "runtime/failure.h"

/* A dictionary of strings is decoded whole if it has at most so many entries per wanted row. */
#define ENTRIES_PER_ROW 2

typedef struct OpenColumn
{
	ChunkReader *chunk;
	Vector dictionary;

	/* Kept from morsel to morsel, so that the copy goes to memory that is in the cache. */
	Arena *arena;
	char *bytes;
	size_t capacity;
} OpenColumn;

MorselReader
morsel_reader(Shape shape, Lane *lane)
{
	MorselReader reader = {
		.run = lane->run,
		.shape = shape,
		.columns = arena_new(&lane->arena, OpenColumn, shape.width),
		.buffers = vector_buffers(shape, &lane->arena),
		.morsel_arena = lane_new_arena(lane),
		.batch_arena = lane_new_arena(lane),
	};

	for (int i = 0; i < shape.width; i++)
		reader.columns[i].arena = lane_new_arena(lane);
	return reader;
}

void
morsel_reader_move(MorselReader *reader, const Morsel *morsel)
{
	reader->morsel = morsel;
	arena_reset(reader->morsel_arena);
	for (int i = 0; i < reader->shape.width; i++)
		reader->columns[i].chunk = NULL;
}

static void
join_pieces(const MorselColumn *column, char *bytes)
{
	for (int i = 0; i < column->piece_count; bytes += column->piece_sizes[i++])
	{
		size_t size = sizeof(column->label);

		if (i > 0 && memcmp(column->pieces[i] - size, &column->label, size) != 0)
			fail(SQLSTATE_DATA_CORRUPTED, "a page is unsound, at or near block %u",
				 column->first_block + i);
		memcpy(bytes, column->pieces[i], column->piece_sizes[i]);
	}
}

const char *
morsel_column_bytes(const MorselColumn *column, Arena *arena)
{
	char *bytes = arena_alloc(arena, column->size);

	join_pieces(column, bytes);
	return bytes;
}

static OpenColumn *
open_column(MorselReader *reader, int index)
{
	const MorselColumn *column = &reader->morsel->columns[index];
	OpenColumn *open = &reader->columns[index];
	ValueKind kind = reader->shape.kinds[index];

	reader->last_block = column->first_block;
	if (open->chunk != NULL)
		return open;
	if (column->size > open->capacity)
	{
		arena_release(open->arena);
		open->capacity = column->size + column->size / 8;
		open->bytes = arena_alloc(open->arena, open->capacity);
	}
	join_pieces(column, open->bytes);
	open->chunk = chunk_open(open->bytes, column->size, reader->morsel_arena);

	bool has_strings = chunk_form(open->chunk) == CHUNK_STRINGS;
	if (chunk_row_count(open->chunk) != reader->morsel->row_count ||
		(kind != VALUE_NUMERIC && has_strings != (kind == VALUE_BYTES)))
		fail(SQLSTATE_DATA_CORRUPTED, "a chunk does not fit its row group");

	open->dictionary = (Vector){0};
	return open;
}

ChunkReader *
morsel_chunk(MorselReader *reader, int column)
{
	if (reader->morsel->columns[column].form != COLUMN_ENCODED)
		return NULL;
	ChunkReader *chunk = open_column(reader, column)->chunk;

	if (reader->shape.kinds[column] == VALUE_NUMERIC && chunk_form(chunk) == CHUNK_STRINGS)
		return NULL;
	return chunk;
}

/* Numerics that do not all fit a word are stored as PostgreSQL's own bytes. */
static void
decode_wide_numerics(MorselReader *reader, ChunkReader *chunk, const uint16_t *rows, int count,
					 const Vector *vector, Decimal *values)
{
	ByteString *payloads = arena_alloc(reader->batch_arena, BATCH_CAPACITY * sizeof(ByteString));

	chunk_decode(chunk, rows, count, payloads, reader->batch_arena);
	for (int i = 0; i < count; i++)
		values[i] = vector_is_null(vector, i)
						? 0
						: decimal_from_payload(string_bytes(&payloads[i]), payloads[i].length,
											   reader->batch_arena);
}

static Vector
decode(MorselReader *reader, int column, const uint16_t *rows, int count)
{
	OpenColumn *open = open_column(reader, column);
	VectorBuffer *buffer = &reader->buffers[column];
	void *values = buffer_values(buffer);
	Vector vector = {.values = values};

	if (buffer->kind == VALUE_BYTES && open->dictionary.dictionary_id == 0 &&
		chunk_dictionary_size(open->chunk) <= ENTRIES_PER_ROW * reader->rows_wanted)
	{
		open->dictionary.values = chunk_dictionary(open->chunk, &open->dictionary.dictionary_size);
		open->dictionary.dictionary_id = ++reader->run->dictionaries;
	}
	if (open->dictionary.values != NULL)
	{
		vector = open->dictionary;
		vector.codes = values;
	}
	if (reader->morsel->columns[column].null_count > 0 &&
		chunk_decode_nulls(open->chunk, rows, count, buffer_nulls(buffer)) &&
		memchr(buffer->nulls, 1, count) != NULL)
		vector.nulls = buffer->nulls;

	if (vector.codes != NULL)
		chunk_decode_codes(open->chunk, rows, count, values);
	else if (morsel_chunk(reader, column) == NULL)
		decode_wide_numerics(reader, open->chunk, rows, count, &vector, values);
	else
		chunk_decode_sparse(open->chunk, rows, count, values, reader->batch_arena);
	return vector;
}

static Vector
convert(MorselReader *reader, const MorselColumn *source, const uint16_t *rows, int count,
		VectorBuffer *buffer)
{
	Vector vector = {.values = buffer_values(buffer)};

	source->read_fields(source, rows, count, buffer->values, reader->batch_arena);
	if (source->flat.nulls == NULL)
		return vector;
	vector.nulls = buffer_nulls(buffer);
	for (int i = 0; i < count; i++)
		buffer->nulls[i] = source->flat.nulls[rows[i]];
	return vector;
}

Vector
morsel_read(MorselReader *reader, int column, const uint16_t *rows, int count)
{
	static const uint16_t first_row[BATCH_CAPACITY];
	const MorselColumn *source = &reader->morsel->columns[column];
	VectorBuffer *buffer = &reader->buffers[column];

	if (source->form == COLUMN_ENCODED)
		return decode(reader, column, rows, count);
	if (source->form == COLUMN_LOCATED)
		return convert(reader, source, rows, count, buffer);
	if (source->form == COLUMN_CONSTANT)
		return vector_gather(&source->flat, first_row, count, buffer);
	if (rows[count - 1] - rows[0] == count - 1)
		return vector_slice(&source->flat, buffer->kind, rows[0]);
	return vector_gather(&source->flat, rows, count, buffer);
}
