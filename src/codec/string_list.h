/*
 * Strings in order: a chunk's rows, or its dictionary's entries. They lie end to end as units,
 * which are bytes or symbol codes, beside the number of units of each.
 */
#ifndef LASER_CODEC_STRING_LIST_H
#define LASER_CODEC_STRING_LIST_H

#include "codec/packed.h"
#include "codec/symbols.h"
#include "codec/zstd_blocks.h"

typedef enum StringStorage
{
	STRINGS_PLAIN,
	STRINGS_SYMBOLS,
	STRINGS_ZSTD
} StringStorage;

typedef struct StringListLayout
{
	PackedLayout lengths;
	uint32_t checkpoints; /* a uint32_t for every so many strings: the units before them */
	uint32_t unit_count;
	uint32_t storage;
	uint32_t bytes; /* for STRINGS_PLAIN */
	union
	{
		SymbolsLayout symbols;
		ZstdLayout zstd;
	};
} StringListLayout;

/* A NULL becomes an empty string. */
StringListLayout string_list_write(const ChunkInput *input, ChunkWriter *writer);

typedef struct StringList StringList;

/* Takes time in proportion to the number of strings. */
StringList *string_list_open(const StringListLayout *layout, const ChunkImage *image);

/* Decodes as chunk_decode() does, but writes no more than `count` Strings. */
void string_list_decode(StringList *list, const uint16_t *rows, int count, ByteString *strings,
						Arena *arena);

ByteString string_list_fetch(const StringListLayout *layout, const ChunkSource *source,
							 uint32_t row);

#endif
