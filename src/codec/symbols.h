/* Text stored as packed codes, each standing for a symbol of up to 16 bytes. */
#ifndef LASER_CODEC_SYMBOLS_H
#define LASER_CODEC_SYMBOLS_H

#include "codec/bit_array.h"
#include "codec/symbol_table.h"

typedef struct SymbolsLayout
{
	uint32_t symbol_count;
	uint32_t bounds; /* a uint16_t per symbol, and one more: where it starts among the bytes */
	uint32_t bytes;
	uint32_t codes;
} SymbolsLayout;

/* What symbols_write() adds for this many codes. */
size_t symbols_size(const SymbolTable *table, size_t code_count);

/* Sets the number of codes of each string. `expected_count` is a guess at their total. */
SymbolsLayout symbols_write(const SymbolTable *table, const Text *text, size_t expected_count,
							int64_t *code_counts, ChunkWriter *writer);

typedef struct Symbols
{
	uint32_t count;
	const uint16_t *bounds;
	const char *bytes;
	BitArray codes;
} Symbols;

Symbols symbols_open(const SymbolsLayout *layout, size_t code_count, const ChunkImage *image);

/* Row r has the codes from starts[r] to starts[r + 1]. Long Strings point into `arena`. */
void symbols_decode(const Symbols *symbols, const uint32_t *starts, const uint16_t *rows, int count,
					ByteString *strings, Arena *arena);

ByteString symbols_fetch(const SymbolsLayout *layout, const ChunkSource *source, size_t start,
						 size_t end);

#endif
