/* Hashing of words and strings. Distinct-count sketches on disk depend on these functions. */
#ifndef LASER_KERNELS_HASH_H
#define LASER_KERNELS_HASH_H

#include "kernels/vector.h"

/* Mixes `word` into `seed`. Both the high and the low bits of the result are usable. */
ALWAYS_INLINE uint64_t
hash_word(uint64_t seed, uint64_t word)
{
	uint64_t mixed = (seed ^ word) * UINT64_C(0x9E3779B97F4A7C15);

	mixed = (mixed ^ (mixed >> 32)) * UINT64_C(0xD6E8FEB86659FD93);
	return mixed ^ (mixed >> 32);
}

/* Takes in two words with one multiplication. Adding them as well keeps a zero factor harmless. */
ALWAYS_INLINE uint64_t
hash_pair(uint64_t seed, const char *first, const char *second)
{
	uint64_t a;
	uint64_t b;

	memcpy(&a, first, sizeof(a));
	memcpy(&b, second, sizeof(b));
	unsigned __int128 product = (unsigned __int128) (a ^ UINT64_C(0x9E3779B97F4A7C15)) *
								(b ^ seed ^ UINT64_C(0xD6E8FEB86659FD93));

	return ((uint64_t) product ^ (uint64_t) (product >> 64)) + (a ^ seed) + (b << 1);
}

ALWAYS_INLINE uint64_t
hash_string(uint64_t seed, const ByteString *string)
{
	if (string->length <= STRING_INLINE_LENGTH)
		return hash_word(
			0, hash_pair(seed, (const char *) &string->words[0], (const char *) &string->words[1]));

	const char *at = string->pointer;
	const char *end = at + string->length;
	uint64_t hash = seed + string->length;

	for (; end - at > 16; at += 16)
		hash = hash_pair(hash, at, at + 8);
	return hash_word(0, hash_pair(hash, string->length >= 16 ? end - 16 : at, end - 8));
}

#endif
