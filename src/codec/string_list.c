#include "codec/string_list.h"

#include "codec/kernels.h"
#include "codec/padded_string.h"
#include "runtime/failure.h"

#define CHECKPOINT_ROWS 128

#define MAX_TEXT_SIZE INT32_MAX

/* Less than this is not worth compressing. */
#define MIN_COMPRESSED_SIZE 1024

/* Writing and reading symbols takes scratch memory of a few times the text's size. */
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

static Text
join_strings(const ChunkInput *input, int64_t *lengths, Arena *arena)
{
	const ByteString *strings = input->values;
	uint32_t *starts = arena_array(arena, uint32_t, input->row_count + 1);
	size_t size = 0;

	for (uint32_t row = 0; row < input->row_count; row++)
	{
		starts[row] = size;
		lengths[row] = input->nulls != NULL && input->nulls[row] ? 0 : strings[row].length;
		size += lengths[row];
	}
	if (size > MAX_TEXT_SIZE)
		fail(SQLSTATE_LIMIT_EXCEEDED, "the values of a column chunk exceed 2 GB");
	starts[input->row_count] = size;

	char *bytes = arena_alloc(arena, size + MAX_SYMBOL_LENGTH);

	for (uint32_t row = 0; row < input->row_count; row++)
	{
		if (lengths[row] > 0)
			memcpy(bytes + starts[row], string_bytes(&strings[row]), lengths[row]);
	}
	memset(bytes + size, 0, MAX_SYMBOL_LENGTH);
	return (Text){bytes, starts, input->row_count};
}

static bool
saves_enough(size_t compressed_size, size_t size)
{
	return compressed_size <= size - size / 8;
}

/* Writes the text compressed and returns true, if that pays. Symbols also change `lengths`. */
static bool
write_compressed(const ChunkInput *input, const Text *text, int64_t *lengths,
				 StringListLayout *layout, ChunkWriter *writer)
{
	size_t size = text->starts[text->count];
	size_t symbols_size = SIZE_MAX;
	size_t zstd_size = SIZE_MAX;
	const SymbolTable *table = NULL;
	ChunkWriter before = *writer;

	if (input->is_text && size <= MAX_SYMBOL_TEXT_SIZE)
		table = symbol_table_learn(text, writer->arena, &symbols_size);
	if (input->zstd_level != 0 &&
		(!saves_enough(symbols_size, size) || size / text->count >= MIN_ZSTD_TEXT_LENGTH))
		zstd_size = zstd_estimate(text->bytes, size, input->zstd_level, writer->arena);

	if (saves_enough(symbols_size, size) && symbols_size / 2 < zstd_size)
	{
		layout->storage = STRINGS_SYMBOLS;
		layout->symbols = symbols_write(table, text, lengths, writer);
	}
	else if (saves_enough(zstd_size, size))
	{
		layout->storage = STRINGS_ZSTD;
		layout->zstd = zstd_write(text->bytes, size, input->zstd_level, writer);
	}
	else
		return false;
	if (writer->size - before.size < size)
		return true;

	/* The sample misled. */
	*writer = before;
	for (uint32_t row = 0; row < text->count; row++)
		lengths[row] = text->starts[row + 1] - text->starts[row];
	return false;
}

StringListLayout
string_list_write(const ChunkInput *input, ChunkWriter *writer)
{
	uint32_t count = input->row_count;
	int64_t *lengths = arena_array(writer->arena, int64_t, count);
	Text text = join_strings(input, lengths, writer->arena);
	size_t size = text.starts[count];
	StringListLayout layout = {0};

	if (size < MIN_COMPRESSED_SIZE || !write_compressed(input, &text, lengths, &layout, writer))
		layout = (StringListLayout){.storage = STRINGS_PLAIN,
									.bytes = writer_add(writer, text.bytes, size)};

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
	const char *bytes = list->bytes;

	require_intact(rows[count - 1] < list->count);
	if (list->storage == STRINGS_SYMBOLS)
	{
		symbols_decode(&list->symbols, starts, rows, count, strings, arena);
		return;
	}
	for (int i = 0; i < count && list->storage == STRINGS_ZSTD; i++)
		bytes = zstd_expose(list->zstd, starts[rows[i]], starts[rows[i] + 1]);
	for (int i = 0; i < count; i++)
	{
		uint32_t start = starts[rows[i]];

		strings[i] = string_of_padded(bytes + start, starts[rows[i] + 1] - start);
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
