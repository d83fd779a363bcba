/* The start of every chunk. docs/encodings.md describes the whole format. */
#ifndef LASER_CODEC_HEADER_H
#define LASER_CODEC_HEADER_H

#include "codec/scaled_float.h"
#include "codec/series.h"
#include "codec/string_list.h"

/* The numbers are stored. */
typedef enum Encoding
{
	ENCODING_WORDS = 1,         /* `rows` has the words */
	ENCODING_SCALED_FLOATS = 2, /* `rows` has the digits of doubles */
	ENCODING_WORD_DICTIONARY = 3,
	ENCODING_STRINGS = 4, /* `strings` has the rows, and `rows` only their number */
	ENCODING_STRING_DICTIONARY = 5
} Encoding;

typedef struct ChunkHeader
{
	uint8_t encoding;
	uint8_t has_nulls;
	FloatScaling scaling;
	uint32_t dictionary_size;
	SeriesLayout rows;
	SeriesLayout nulls; /* 1 for a NULL */
	union
	{
		uint32_t word_entries; /* the section of a word dictionary */
		StringListLayout strings;
	};
} ChunkHeader;

_Static_assert(sizeof(ChunkHeader) == 152, "the header is stored, and has no padding");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bits are packed lowest byte first");

#endif
