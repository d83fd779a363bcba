/* The bytes of some strings, as if they lay end to end. */
#ifndef LASER_CODEC_TEXT_H
#define LASER_CODEC_TEXT_H

#include "codec/section.h"

typedef struct Text
{
	const ByteString *strings;
	const uint32_t *lengths; /* where one is 0 the string may be junk */
	uint32_t count;
	size_t size;
} Text;

typedef struct TextPlace
{
	uint32_t string;
	uint32_t offset;
} TextPlace;

/* A NULL counts as an empty string. */
Text text_of(const ChunkInput *input, Arena *arena);

/* Copies up to `limit` bytes of the string at `place`, moves past them, and returns how many. */
uint32_t text_read_piece(const Text *text, TextPlace *place, size_t limit, char *destination);

/* Copies exactly `size` bytes, from as many strings as it takes. */
void text_read(const Text *text, TextPlace *place, size_t size, char *destination);

TextPlace text_seek(const Text *text, size_t position);

#endif
