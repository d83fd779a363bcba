/* Finds the distinct values of a chunk, and gives up early where there are too many. */
#ifndef LASER_CODEC_DICTIONARY_H
#define LASER_CODEC_DICTIONARY_H

#include "codec/section.h"

#define MAX_DICTIONARY_SIZE (CHUNK_MAX_ROWS / 2)

typedef struct Dictionary
{
	uint32_t size; /* 0 if there is none */
	const void *entries;
	const int64_t *codes; /* one per row */
} Dictionary;

/* The entries ascend, so that a range of words is a range of codes. */
Dictionary dictionary_of_words(const int64_t *words, uint32_t count, uint32_t size_limit,
							   Arena *arena);

/* A NULL gets the code of the row before it. There is a dictionary if the strings repeat. */
Dictionary dictionary_of_strings(const ByteString *strings, const uint8_t *nulls, uint32_t count,
								 Arena *arena);

#endif
