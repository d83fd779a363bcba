/*
 * A chunk: one column of one row group, encoded. It describes itself and is contiguous.
 *
 * Damaged bytes never cause a crash or an access out of bounds: where they are noticed, these
 * functions fail with SQLSTATE_DATA_CORRUPTED. Any thread may call them.
 */
#ifndef LASER_CODEC_CHUNK_H
#define LASER_CODEC_CHUNK_H

#include "kernels/vector.h"
#include "runtime/arena.h"

#define CHUNK_MAX_ROWS 65536
#define CHUNK_MASK_WORDS (CHUNK_MAX_ROWS / 64)

/* Readers may load, and ignore, this many bytes after a chunk's end. */
#define CHUNK_PADDING 64

typedef enum ChunkForm
{
	CHUNK_WORDS, /* 64-bit words: integers, doubles, inline Decimals */
	CHUNK_STRINGS
} ChunkForm;

typedef struct ChunkInput
{
	ChunkForm form;
	uint32_t row_count;
	const void *values;   /* words or ByteStrings; arbitrary under a NULL */
	const uint8_t *nulls; /* one byte per row, or NULL */
	bool is_float;        /* the words are doubles */
	bool is_text;         /* the strings are text, not the image of some other type */
	int zstd_level;       /* 0 for none */
} ChunkInput;

/* The result, of `*size` bytes, and all scratch memory are allocated in `arena`. */
const void *chunk_encode(const ChunkInput *input, Arena *arena, size_t *size);

typedef struct ChunkReader ChunkReader;

/* The reader lives in `arena` and borrows `data`, which is aligned to 16 bytes. */
ChunkReader *chunk_open(const void *data, size_t size, Arena *arena);

ChunkForm chunk_form(const ChunkReader *chunk);
uint32_t chunk_row_count(const ChunkReader *chunk);

/* Such as "dictionary" or "symbols+zstd". */
const char *chunk_encoding_name(const ChunkReader *chunk);

/*
 * The three decoders take 1 to BATCH_CAPACITY row numbers, strictly ascending, and are fastest on
 * a consecutive run. Their outputs have room for BATCH_CAPACITY entries, all of which may be
 * overwritten.
 */

/* False, with `nulls` untouched, if the chunk has no NULL at all. */
bool chunk_decode_nulls(ChunkReader *chunk, const uint16_t *rows, int count, uint8_t *nulls);

/* Writes words or ByteStrings. Long ByteStrings point into the chunk, its arena or `strings`. */
void chunk_decode(ChunkReader *chunk, const uint16_t *rows, int count, void *values,
				  Arena *strings);

/* Only where chunk_dictionary() is not NULL. Every code, under a NULL too, is in range. */
void chunk_decode_codes(ChunkReader *chunk, const uint16_t *rows, int count, uint16_t *codes);

/* The distinct values (words or ByteStrings) of a dictionary-encoded chunk, or else NULL. */
const void *chunk_dictionary(ChunkReader *chunk, uint32_t *size);

/* Its size or 0, without the work of decoding it. */
uint32_t chunk_dictionary_size(const ChunkReader *chunk);

/* Like chunk_decode(), but of a dictionary of strings it decodes only these rows' entries. */
void chunk_decode_sparse(ChunkReader *chunk, const uint16_t *rows, int count, void *values,
						 Arena *strings);

/*
 * Filters on the encoded data. `mask` has CHUNK_MASK_WORDS words, with bit (row % 64) of word
 * (row / 64) for each row and zeros past the last. They clear the bits of the rows that are NULL
 * or do not match, and spend little on rows that are cleared already.
 */

/* Words between `low` and `high`, both included, as signed integers. */
void chunk_match_range(ChunkReader *chunk, int64_t low, int64_t high, uint64_t *mask);

/* Words between `low` and `high` for which bit (word - low) of `bits` is set. */
void chunk_match_bitmap(ChunkReader *chunk, int64_t low, int64_t high, const uint64_t *bits,
						uint64_t *mask);

/* Dictionary entries whose byte in `accepted` is not zero. */
void chunk_match_codes(ChunkReader *chunk, const uint8_t *accepted, uint64_t *mask);

/* Copies `length` bytes, from `offset` on, of a chunk that is not in memory as a whole. */
typedef void (*ChunkRead)(void *source, size_t offset, size_t length, void *destination);

/* One row, from a few small reads. False if it is NULL. A long ByteString lies in `arena`. */
bool chunk_fetch(ChunkRead read, void *source, size_t size, uint32_t row, Arena *arena,
				 Value *value);

#endif
