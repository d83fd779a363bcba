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

ALWAYS_INLINE uint64_t
hash_string(uint64_t seed, const ByteString *string)
{
	uint64_t hash = hash_word(seed, string->words[0]);
	uint64_t word = string->words[1];

	if (string->length > STRING_INLINE_LENGTH)
	{
		const char *last = string->pointer + string->length - sizeof(word);

		for (const char *at = string->pointer + sizeof(string->prefix); at < last; at += 8)
		{
			memcpy(&word, at, sizeof(word));
			hash = hash_word(hash, word);
		}
		memcpy(&word, last, sizeof(word));
	}
	return hash_word(hash, word);
}

#endif
