#include "codec/symbols.h"

#include "codec/kernels.h"
#include "codec/padded_string.h"

/* Up to this many codes, it is cheaper to make room for the longest symbols than to measure. */
#define MAX_UNMEASURED_CODES 32768

/* Up to this many codes, a fetch reads each one's symbol instead of the whole table. */
#define MAX_SINGLY_FETCHED_CODES 128

static uint32_t
code_width(uint32_t symbol_count)
{
	require_intact(symbol_count > 1 && symbol_count <= MAX_SYMBOLS);
	return bit_width(symbol_count - 1);
}

size_t
symbols_size(const SymbolTable *table, size_t code_count)
{
	size_t size = bit_array_size(code_count, code_width(table->count));

	for (uint32_t code = 0; code < table->count; code++)
		size += sizeof(uint16_t) + table->lengths[code];
	return size;
}

static SymbolsLayout
write_table(const SymbolTable *table, ChunkWriter *writer)
{
	uint16_t *bounds = arena_new(writer->arena, uint16_t, table->count + 1);
	char *bytes = arena_alloc(writer->arena, table->count * sizeof(Symbol));
	SymbolsLayout layout = {.symbol_count = table->count};

	for (uint32_t code = 0; code < table->count; code++)
	{
		memcpy(bytes + bounds[code], &table->symbols[code], sizeof(Symbol));
		bounds[code + 1] = bounds[code] + table->lengths[code];
	}
	layout.bounds = writer_add(writer, bounds, (table->count + 1) * sizeof(*bounds));
	layout.bytes = writer_add(writer, bytes, bounds[table->count]);
	return layout;
}

/* A bit array of unknown length. */
typedef struct CodeOutput
{
	char *bytes;
	size_t capacity;
	size_t size;
	uint32_t width;
	Arena *arena;
} CodeOutput;

static void
append_block(CodeOutput *output, const uint16_t codes[BLOCK_ROWS])
{
	size_t block_size = bit_array_size(BLOCK_ROWS, output->width);
	uint64_t block[BLOCK_ROWS];

	if (output->size + block_size > output->capacity)
	{
		output->capacity = 2 * output->size + block_size;
		output->bytes =
			memcpy(arena_alloc(output->arena, output->capacity), output->bytes, output->size);
	}
	for (int i = 0; i < BLOCK_ROWS; i++)
		block[i] = codes[i];
	bit_array_pack_block(block, output->width, (uint64_t *) (output->bytes + output->size));
	output->size += block_size;
}

SymbolsLayout
symbols_write(const SymbolTable *table, const Text *text, size_t expected_count,
			  int64_t *code_counts, ChunkWriter *writer)
{
	SymbolsLayout layout = write_table(table, writer);
	uint32_t width = code_width(table->count);
	size_t capacity = bit_array_size(expected_count + expected_count / 8, width);
	CodeOutput output = {arena_alloc(writer->arena, capacity), capacity, 0, width, writer->arena};
	uint16_t codes[BLOCK_ROWS + SPELLING_BATCH];
	size_t count = 0;

	memset(code_counts, 0, text->count * sizeof(*code_counts));
	for (TextPlace place = {0, 0}; place.string < text->count;)
	{
		const uint16_t *next = codes;

		count += symbol_table_spell(table, text, &place, codes + count, code_counts);
		for (; count >= BLOCK_ROWS; count -= BLOCK_ROWS, next += BLOCK_ROWS)
			append_block(&output, next);
		memmove(codes, next, count * sizeof(*codes));
	}
	memset(codes + count, 0, BLOCK_ROWS * sizeof(*codes));
	if (count > 0)
		append_block(&output, codes);
	layout.codes = writer_add(writer, output.bytes, output.size);
	return layout;
}

static void
check_bounds(const uint16_t *bounds, uint32_t symbol_count)
{
	bool intact = true;

	for (uint32_t i = 0; i < symbol_count; i++)
		intact &= (uint32_t) (bounds[i + 1] - bounds[i]) <= MAX_SYMBOL_LENGTH;
	require_intact(intact);
}

Symbols
symbols_open(const SymbolsLayout *layout, size_t code_count, const ChunkImage *image)
{
	uint32_t count = layout->symbol_count;
	BitArray codes = bit_array_open(image, layout->codes, code_count, code_width(count));
	const uint16_t *bounds = image_section(image, layout->bounds, (count + 1) * sizeof(*bounds));

	check_bounds(bounds, count);
	return (Symbols){count, bounds, image_section(image, layout->bytes, bounds[count]), codes};
}

/* Returns the text of `codes`, and sets where each one's symbol starts in it and where it ends. */
static const char *
expand(Symbols symbols, const uint16_t *codes, size_t count, uint32_t *places, Arena *arena)
{
	size_t capacity = count * MAX_SYMBOL_LENGTH;

	require_intact(SIMD_PICK(unpack_kernels)->largest_code(codes, count) < symbols.count);
	if (count > MAX_UNMEASURED_CODES)
	{
		capacity = MAX_SYMBOL_LENGTH;
		for (size_t i = 0; i < count; i++)
			capacity += symbols.bounds[codes[i] + 1] - symbols.bounds[codes[i]];
		require_intact(capacity <= UINT32_MAX);
	}

	char *text = arena_alloc(arena, capacity);
	size_t size = 0;

#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
	{
		const uint16_t *bounds = symbols.bounds + codes[i];
		size_t start = bounds[0];
		size_t length = bounds[1] - start;

		memcpy(text + size, symbols.bytes + start, MAX_SYMBOL_LENGTH);
		places[i] = size;
		size += length;
	}
	places[count] = size;
	return text;
}

/* Expands the codes of all the rows in one loop, which then has no branch at a string's end. */
void
symbols_decode(const Symbols *symbols, const uint32_t *starts, const uint16_t *rows, int count,
			   ByteString *strings, Arena *arena)
{
	const UnpackKernels *kernels = SIMD_PICK(unpack_kernels);
	bool consecutive = rows[count - 1] - rows[0] == count - 1;
	size_t code_count = consecutive ? starts[rows[0] + count] - starts[rows[0]] : 0;

	for (int i = 0; i < count && !consecutive; i++)
		code_count += starts[rows[i] + 1] - starts[rows[i]];

	uint16_t *codes = arena_array(arena, uint16_t, code_count + UNPACK_STEP);
	uint32_t *places = arena_array(arena, uint32_t, code_count + 1);
	Packed packed = {.stride = 1, .residuals = symbols->codes, .frames = {symbols->codes.bytes}};

	if (consecutive)
		kernels->unpack(&packed, starts[rows[0]], code_count, sizeof(*codes), codes);
	else
		kernels->gather_spans(symbols->codes, starts, rows, count, codes);

	const char *text = expand(*symbols, codes, code_count, places, arena);

	for (int i = 0; i < count; i++)
	{
		uint32_t start = *places;

		places += starts[rows[i] + 1] - starts[rows[i]];
		strings[i] = string_of_padded(text + start, *places - start);
	}
}

static ByteString
fetch_singly(const SymbolsLayout *layout, const ChunkSource *source, const uint16_t *codes,
			 size_t count)
{
	char *text = arena_alloc(source->arena, count * MAX_SYMBOL_LENGTH);
	size_t size = 0;

	for (size_t i = 0; i < count; i++)
	{
		uint16_t bounds[2];

		require_intact(codes[i] < layout->symbol_count);
		source_read(source, layout->bounds + codes[i] * sizeof(*bounds), sizeof(bounds), bounds);
		check_bounds(bounds, 1);
		source_read(source, (size_t) layout->bytes + bounds[0], bounds[1] - bounds[0], text + size);
		size += bounds[1] - bounds[0];
	}
	return string_make(text, size);
}

ByteString
symbols_fetch(const SymbolsLayout *layout, const ChunkSource *source, size_t start, size_t end)
{
	size_t count = end - start;
	Symbols symbols = {.count = layout->symbol_count};

	symbols.codes =
		bit_array_fetch_many(source, layout->codes, code_width(symbols.count), start, count);

	uint16_t *codes = arena_array(source->arena, uint16_t, count);

	for (size_t i = 0; i < count; i++)
		codes[i] = bit_array_get(symbols.codes, start % 8 + i);
	if (count <= MAX_SINGLY_FETCHED_CODES)
		return fetch_singly(layout, source, codes, count);

	symbols.bounds = source_copy(source, layout->bounds, (symbols.count + 1) * sizeof(uint16_t));
	check_bounds(symbols.bounds, symbols.count);
	symbols.bytes = source_copy(source, layout->bytes, symbols.bounds[symbols.count]);

	uint32_t *places = arena_array(source->arena, uint32_t, count + 1);
	const char *text = expand(symbols, codes, count, places, source->arena);

	return string_make(text, places[count]);
}
