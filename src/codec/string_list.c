#include "codec/string_list.h"

#include "codec/kernels.h"
#include "codec/padded_string.h"

#define CHECKPOINT_ROWS 128

/* Less than this is not worth compressing. */
#define MIN_COMPRESSED_SIZE 2048

/* Reading symbols takes scratch memory of a few times the text's size. */
#define MAX_SYMBOL_TEXT_SIZE (16 << 20)

/*
 * zstd decodes several times slower than symbols, and a block at a time. It gets text only if
 * the strings are long and it takes at most half the room.
 */
#define MIN_ZSTD_TEXT_LENGTH 64

struct StringList
{
	StringStorage storage;
	uint32_t count;
	uint32_t *starts; /* in units: one per string, and their total */
	const char *bytes;
	Symbols symbols;
	ZstdBlocks *zstd;
};

static bool
saves_enough(size_t compressed_size, size_t size)
{
	return compressed_size <= size - size / 8;
}

/* Writes the text compressed if that looks like paying. Symbols also set `code_counts`. */
static StringListLayout
write_compressed(const ChunkInput *input, const Text *text, int64_t *code_counts,
				 ChunkWriter *writer)
{
	size_t symbol_estimate = SIZE_MAX;
	size_t zstd_size = SIZE_MAX;
	size_t code_count = 0;
	const SymbolTable *table = NULL;

	if (input->is_text && text->size <= MAX_SYMBOL_TEXT_SIZE)
	{
		table = symbol_table_learn(text, writer->arena, &code_count);
		symbol_estimate = symbols_size(table, code_count);
	}
	if (input->zstd_level != 0 &&
		(table == NULL || text->size / text->count >= MIN_ZSTD_TEXT_LENGTH))
		zstd_size = zstd_estimate(text, input->zstd_level, writer->arena);

	if (saves_enough(symbol_estimate, text->size) && symbol_estimate / 2 < zstd_size)
		return (StringListLayout){.storage = STRINGS_SYMBOLS,
								  .symbols =
									  symbols_write(table, text, code_count, code_counts, writer)};
	if (saves_enough(zstd_size, text->size))
		return (StringListLayout){.storage = STRINGS_ZSTD,
								  .zstd = zstd_write(text, input->zstd_level, writer)};
	return (StringListLayout){.storage = STRINGS_PLAIN};
}

/* Sets the number of units of each string. */
static StringListLayout
write_units(const ChunkInput *input, int64_t *lengths, ChunkWriter *writer)
{
	Text text = text_of(input, writer->arena);
	ChunkWriter trial = *writer;
	StringListLayout layout = {.storage = STRINGS_PLAIN};

	if (text.size >= MIN_COMPRESSED_SIZE)
		layout = write_compressed(input, &text, lengths, &trial);
	if (layout.storage != STRINGS_PLAIN && trial.size - writer->size < text.size)
		*writer = trial;
	else
	{
		char *bytes = arena_alloc(writer->arena, text.size);

		text_read(&text, &(TextPlace){0, 0}, text.size, bytes);
		layout = (StringListLayout){.storage = STRINGS_PLAIN,
									.bytes = writer_add(writer, bytes, text.size)};
	}
	for (uint32_t row = 0; row < text.count && layout.storage != STRINGS_SYMBOLS; row++)
		lengths[row] = text.lengths[row];
	return layout;
}

StringListLayout
string_list_write(const ChunkInput *input, ChunkWriter *writer)
{
	uint32_t count = input->row_count;
	int64_t *lengths = arena_array(writer->arena, int64_t, count);
	StringListLayout layout = write_units(input, lengths, writer);
	size_t checkpoint_count = divide_up(count, CHECKPOINT_ROWS);
	uint32_t *checkpoints = arena_array(writer->arena, uint32_t, checkpoint_count);
	PackedPlan plan = packed_plan(lengths, count, writer->arena);

	for (uint32_t row = 0; row < count; row++)
	{
		if (row % CHECKPOINT_ROWS == 0)
			checkpoints[row / CHECKPOINT_ROWS] = layout.unit_count;
		layout.unit_count += lengths[row];
	}
	layout.lengths = packed_write(&plan, writer);
	layout.checkpoints = writer_add(writer, checkpoints, checkpoint_count * sizeof(*checkpoints));
	return layout;
}

static uint32_t *
add_up_lengths(const StringListLayout *layout, const ChunkImage *image)
{
	Packed lengths = packed_open(&layout->lengths, image);

	require_intact(lengths.count <= CHUNK_MAX_ROWS);

	uint32_t *starts = arena_array(image->arena, uint32_t, lengths.count + 1 + UNPACK_STEP);
	uint64_t total = 0;

	starts[0] = 0;
	SIMD_PICK(unpack_kernels)->unpack(&lengths, 0, lengths.count, sizeof(*starts), starts + 1);
	for (uint32_t row = 1; row <= lengths.count; row++)
		starts[row] = total += starts[row];
	require_intact(total == layout->unit_count);
	return starts;
}

StringList *
string_list_open(const StringListLayout *layout, const ChunkImage *image)
{
	StringList *list = arena_new(image->arena, StringList, 1);

	list->storage = layout->storage;
	list->count = layout->lengths.count;
	list->starts = add_up_lengths(layout, image);
	if (layout->storage == STRINGS_SYMBOLS)
		list->symbols = symbols_open(&layout->symbols, layout->unit_count, image);
	else if (layout->storage == STRINGS_ZSTD)
		list->zstd = zstd_open(&layout->zstd, layout->unit_count, image);
	else
		list->bytes = image_section(image, layout->bytes, layout->unit_count);
	return list;
}

void
string_list_decode(StringList *list, const uint16_t *rows, int count, ByteString *strings,
				   Arena *arena)
{
	const uint32_t *starts = list->starts;

	require_intact(rows[count - 1] < list->count);
	if (list->storage == STRINGS_SYMBOLS)
	{
		symbols_decode(&list->symbols, starts, rows, count, strings, arena);
		return;
	}
	for (int i = 0; i < count; i++)
	{
		uint32_t start = starts[rows[i]];
		uint32_t length = starts[rows[i] + 1] - start;
		char *copy = list->storage == STRINGS_ZSTD ? arena_alloc(arena, length + 1) : NULL;

		if (copy != NULL)
			zstd_read(list->zstd, start, start + length, copy);
		strings[i] = string_of_padded(copy != NULL ? copy : list->bytes + start, length);
	}
}

ByteString
string_list_fetch(const StringListLayout *layout, const ChunkSource *source, uint32_t row)
{
	uint32_t count = row % CHECKPOINT_ROWS + 1;
	int64_t lengths[CHECKPOINT_ROWS];
	uint32_t start;

	require_intact(row < layout->lengths.count);
	source_read(source, layout->checkpoints + row / CHECKPOINT_ROWS * sizeof(start), sizeof(start),
				&start);
	packed_fetch_many(&layout->lengths, source, row + 1 - count, count, lengths);
	for (uint32_t i = 0; i + 1 < count; i++)
		start += (uint32_t) lengths[i];

	uint32_t length = lengths[count - 1];
	size_t end = (size_t) start + length;

	require_intact(end <= layout->unit_count);
	if (length == 0)
		return string_make("", 0);
	if (layout->storage == STRINGS_SYMBOLS)
		return symbols_fetch(&layout->symbols, source, start, end);
	if (layout->storage == STRINGS_ZSTD)
		return string_make(zstd_fetch(&layout->zstd, layout->unit_count, source, start, end),
						   length);
	return string_make(source_copy(source, (size_t) layout->bytes + start, length), length);
}
