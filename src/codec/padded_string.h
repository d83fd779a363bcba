/* Makes Strings of bytes that may be read past their end. */
#ifndef LASER_CODEC_PADDED_STRING_H
#define LASER_CODEC_PADDED_STRING_H

#include "codec/section.h"

/* As string_make(), with no call and no branch on the length. Reads 12 bytes in any case. */
ALWAYS_INLINE ByteString
string_of_padded(const char *bytes, uint32_t length)
{
	static const uint64_t ones_then_zeros[4] = {UINT64_MAX, UINT64_MAX, 0, 0};
	const char *mask = (const char *) ones_then_zeros + 16 - lesser(length, STRING_INLINE_LENGTH);
	uint64_t is_long = -(uint64_t) (length > STRING_INLINE_LENGTH);
	uint64_t head = load_word(bytes) & load_word(mask);
	uint64_t tail = load_word(bytes + 4) & load_word(mask + 4);

	return (ByteString){
		.words = {head << 32 | length, ((uintptr_t) bytes & is_long) | (tail & ~is_long)}};
}

#endif
