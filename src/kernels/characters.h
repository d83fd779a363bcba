/* Walking text by characters, in UTF-8 (`multibyte`) or in an encoding of single bytes. */
#ifndef LASER_KERNELS_CHARACTERS_H
#define LASER_KERNELS_CHARACTERS_H

#include "kernels/vector.h"

#define HIGH_BITS UINT64_C(0x8080808080808080)

typedef struct Span
{
	const char *start;
	const char *end;
} Span;

ALWAYS_INLINE bool
continues_character(char byte)
{
	return (byte & 0xC0) == 0x80;
}

ALWAYS_INLINE uint64_t
load_word(const char *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

ALWAYS_INLINE bool
string_is_ascii(const ByteString *string)
{
	if (string->length <= STRING_INLINE_LENGTH)
		return ((string->words[0] >> 32 | string->words[1]) & HIGH_BITS) == 0;

	const char *last = string->pointer + string->length - sizeof(uint64_t);
	uint64_t seen = load_word(last);

	for (const char *at = string->pointer; at < last; at += sizeof(uint64_t))
		seen |= load_word(at);
	return (seen & HIGH_BITS) == 0;
}

ALWAYS_INLINE int64_t
count_characters(const char *at, const char *end, bool multibyte)
{
	int64_t count = end - at;

	if (!multibyte)
		return count;
	for (; end - at >= 8; at += 8)
	{
		uint64_t word = load_word(at);

		count -= (int64_t) (((word & ~(word << 1) & HIGH_BITS) >> 7) * (HIGH_BITS >> 7) >> 56);
	}
	for (; at < end; at++)
		count -= continues_character(*at);
	return count;
}

/* Where the text is after `count` characters, or `end`. */
ALWAYS_INLINE const char *
skip_characters(const char *at, const char *end, int64_t count, bool multibyte)
{
	if (count >= end - at)
		return end;
	if (!multibyte || count <= 0)
		return count > 0 ? at + count : at;
	for (; count >= 8 && end - at >= 8 && (load_word(at) & HIGH_BITS) == 0; count -= 8)
		at += 8;
	if (end - at >= 8 && (load_word(at) & HIGH_BITS) == 0)
		return at + count;
	for (; count > 0 && at < end; count--)
		for (at++; at < end && continues_character(*at);)
			at++;
	return at;
}

/* Like string_make(), for a part of a string, and without calling memcpy(). */
ALWAYS_INLINE ByteString
string_part(const char *start, const char *end)
{
	uint32_t length = (uint32_t) (end - start);
	ByteString part = {.words = {length, 0}};

	if (length < sizeof(part.prefix))
	{
		for (uint32_t i = 0; i < length; i++)
			part.words[0] |= (uint64_t) (uint8_t) start[i] << (32 + 8 * i);
		return part;
	}

	uint32_t head;
	uint32_t tail;

	memcpy(&head, start, sizeof(head));
	memcpy(&tail, end - sizeof(tail), sizeof(tail));
	part.words[0] |= (uint64_t) head << 32;
	if (length > STRING_INLINE_LENGTH)
		part.pointer = start;
	else if (length >= 8)
		part.words[1] = load_word(end - 8) >> 8 * (STRING_INLINE_LENGTH - length);
	else
		part.words[1] = (uint64_t) tail >> 8 * (8 - length);
	return part;
}

ALWAYS_INLINE ByteString
string_without_padding(const ByteString *string)
{
	const char *start = string_bytes(string);
	const char *end = start + string->length;

	while (end - start >= 8 && load_word(end - 8) == (HIGH_BITS >> 7) * ' ')
		end -= 8;
	while (end > start && end[-1] == ' ')
		end--;
	return string_part(start, end);
}

#endif
