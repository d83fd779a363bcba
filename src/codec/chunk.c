/* Reads chunks. */
#include "codec/chunk.h"

#include <stdio.h>

#include "codec/dictionary.h"
#include "codec/header.h"
#include "codec/kernels.h"

struct ChunkReader
{
	ChunkImage image;
	const ChunkHeader *header;
	Series rows;
	Series nulls;
	StringList *strings;    /* opened on first use */
	const void *dictionary; /* for strings, decoded on first use */
};

static bool
has_dictionary(const ChunkHeader *header)
{
	return header->encoding == ENCODING_WORD_DICTIONARY ||
		   header->encoding == ENCODING_STRING_DICTIONARY;
}

static void
check_header(const ChunkHeader *header)
{
	require_intact(header->encoding >= ENCODING_WORDS &&
				   header->encoding <= ENCODING_STRING_DICTIONARY);
	require_intact(!header->has_nulls || header->nulls.row_count == header->rows.row_count);
	require_intact(has_dictionary(header) == (header->dictionary_size > 0));
	require_intact(header->dictionary_size <= MAX_DICTIONARY_SIZE);
	require_intact(header->encoding < ENCODING_STRINGS || header->strings.storage <= STRINGS_ZSTD);
}

ChunkReader *
chunk_open(const void *data, size_t size, Arena *arena)
{
	ChunkReader *chunk = arena_new(arena, ChunkReader, 1);

	chunk->image = (ChunkImage){data, size, arena};

	const ChunkHeader *header = image_section(&chunk->image, 0, sizeof(*header));

	check_header(header);
	chunk->header = header;
	chunk->rows = series_open(&header->rows, &chunk->image);
	if (header->has_nulls)
		chunk->nulls = series_open(&header->nulls, &chunk->image);
	if (header->encoding == ENCODING_WORD_DICTIONARY)
		chunk->dictionary = image_section(&chunk->image, header->word_entries,
										  header->dictionary_size * sizeof(int64_t));
	return chunk;
}

ChunkForm
chunk_form(const ChunkReader *chunk)
{
	return chunk->header->encoding >= ENCODING_STRINGS ? CHUNK_STRINGS : CHUNK_WORDS;
}

uint32_t
chunk_row_count(const ChunkReader *chunk)
{
	return chunk->rows.row_count;
}

static const char *
series_name(const Series *series)
{
	if (series->run_starts != NULL)
		return "runs";
	if (series->words.frames.width > 0)
		return "frames";
	return series->words.residuals.width > 0 ? "packed" : "constant";
}

const char *
chunk_encoding_name(const ChunkReader *chunk)
{
	static const char *const storages[] = {"plain", "symbols", "zstd"};
	const ChunkHeader *header = chunk->header;
	bool compressed =
		chunk_form(chunk) == CHUNK_STRINGS && header->strings.storage != STRINGS_PLAIN;
	char name[32];

	if (header->encoding == ENCODING_WORDS)
		return series_name(&chunk->rows);
	if (header->encoding == ENCODING_STRINGS)
		return storages[header->strings.storage];
	snprintf(name, sizeof(name), "%s%s%s%s", has_dictionary(header) ? "dictionary" : "scaled",
			 chunk->rows.run_starts != NULL ? "+runs" : "", compressed ? "+" : "",
			 compressed ? storages[header->strings.storage] : "");
	return arena_copy(chunk->image.arena, name, strlen(name) + 1);
}

/* Fills `rows` with the batch that starts at `first`, of `total` rows, and returns its size. */
static int
consecutive_rows(uint32_t first, uint32_t total, uint16_t rows[BATCH_CAPACITY])
{
	int count = (int) lesser(BATCH_CAPACITY, total - first);

	for (int i = 0; i < count; i++)
		rows[i] = first + i;
	return count;
}

static StringList *
chunk_strings(ChunkReader *chunk)
{
	if (chunk->strings == NULL)
		chunk->strings = string_list_open(&chunk->header->strings, &chunk->image);
	return chunk->strings;
}

const void *
chunk_dictionary(ChunkReader *chunk, uint32_t *size)
{
	*size = chunk->header->dictionary_size;
	if (chunk->dictionary != NULL || *size == 0)
		return chunk->dictionary;

	ByteString *entries = arena_array(chunk->image.arena, ByteString, *size);
	uint16_t rows[BATCH_CAPACITY];

	for (uint32_t first = 0; first < *size; first += BATCH_CAPACITY)
		string_list_decode(chunk_strings(chunk), rows, consecutive_rows(first, *size, rows),
						   entries + first, chunk->image.arena);
	return chunk->dictionary = entries;
}

uint32_t
chunk_dictionary_size(const ChunkReader *chunk)
{
	return chunk->header->dictionary_size;
}

bool
chunk_decode_nulls(ChunkReader *chunk, const uint16_t *rows, int count, uint8_t *nulls)
{
	const Packed *flags = &chunk->nulls.words;

	if (!chunk->header->has_nulls)
		return false;
	require_intact(flags->base <= 1 && flags->base + flags->residuals.width <= 1 &&
				   flags->stride == 1 && flags->frames.width == 0);
	series_decode(&chunk->nulls, rows, count, sizeof(*nulls), nulls);
	return true;
}

void
chunk_decode_codes(ChunkReader *chunk, const uint16_t *rows, int count, uint16_t *codes)
{
	series_decode(&chunk->rows, rows, count, sizeof(*codes), codes);
	require_intact(SIMD_PICK(unpack_kernels)->largest_code(codes, count) <
				   chunk->header->dictionary_size);
}

ALWAYS_INLINE void
decode_entries(ChunkReader *chunk, const uint16_t *rows, int count, char *values, size_t width)
{
	uint32_t size;
	const char *entries = chunk_dictionary(chunk, &size);
	uint16_t codes[BATCH_CAPACITY];

	chunk_decode_codes(chunk, rows, count, codes);
	for (int i = 0; i < count; i++)
		memcpy(values + i * width, entries + codes[i] * width, width);
}

void
chunk_decode(ChunkReader *chunk, const uint16_t *rows, int count, void *values, Arena *strings)
{
	FloatScaling scaling = chunk->header->scaling;

	switch ((Encoding) chunk->header->encoding)
	{
		case ENCODING_WORDS:
			series_decode(&chunk->rows, rows, count, sizeof(int64_t), values);
			break;
		case ENCODING_SCALED_FLOATS:
			series_decode(&chunk->rows, rows, count, sizeof(int64_t), values);
			SIMD_PICK(unpack_kernels)->unscale(values, count, float_scale(scaling), scaling.single);
			break;
		case ENCODING_WORD_DICTIONARY:
			decode_entries(chunk, rows, count, values, sizeof(int64_t));
			break;
		case ENCODING_STRINGS:
			string_list_decode(chunk_strings(chunk), rows, count, values, strings);
			break;
		case ENCODING_STRING_DICTIONARY:
			decode_entries(chunk, rows, count, values, sizeof(ByteString));
			break;
	}
}

void
chunk_decode_sparse(ChunkReader *chunk, const uint16_t *rows, int count, void *values,
					Arena *strings)
{
	if (chunk->header->encoding != ENCODING_STRING_DICTIONARY || chunk->dictionary != NULL)
	{
		chunk_decode(chunk, rows, count, values, strings);
		return;
	}

	uint64_t wanted[MAX_DICTIONARY_SIZE / 64] = {0};
	uint16_t places[MAX_DICTIONARY_SIZE]; /* of the wanted codes, in `listed` */
	uint16_t codes[BATCH_CAPACITY];
	uint16_t listed[BATCH_CAPACITY];
	ByteString entries[BATCH_CAPACITY];
	int listed_count = 0;

	chunk_decode_codes(chunk, rows, count, codes);
	for (int i = 0; i < count; i++)
		wanted[codes[i] / 64] |= UINT64_C(1) << codes[i] % 64;
	for (int word = 0; word < MAX_DICTIONARY_SIZE / 64; word++)
		for (uint64_t bits = wanted[word]; bits != 0; bits &= bits - 1, listed_count++)
		{
			listed[listed_count] = 64 * word + __builtin_ctzll(bits);
			places[listed[listed_count]] = listed_count;
		}
	string_list_decode(chunk_strings(chunk), listed, listed_count, entries, strings);
	for (int i = 0; i < count; i++)
		((ByteString *) values)[i] = entries[places[codes[i]]];
}

static void
match_not_null(const ChunkReader *chunk, uint64_t *mask)
{
	if (chunk->header->has_nulls)
		series_match(&chunk->nulls, &(WordSet){0, 0, NULL}, mask);
}

/* Accepted codes that have no gap between them are matched as a range, which is faster. */
void
chunk_match_codes(ChunkReader *chunk, const uint8_t *accepted, uint64_t *mask)
{
	uint64_t bits[MAX_DICTIONARY_SIZE / 64];
	WordSet set = {0, (int64_t) chunk->header->dictionary_size - 1, NULL};

	while (set.low <= set.high && !accepted[set.low])
		set.low++;
	while (set.low <= set.high && !accepted[set.high])
		set.high--;

	size_t span = set.high - set.low + 1;

	if (memchr(accepted + set.low, 0, span) != NULL)
	{
		set.bits = memset(bits, 0, divide_up(span, 64) * sizeof(*bits));
		for (size_t i = 0; i < span; i++)
			bits[i / 64] |= (uint64_t) (accepted[set.low + i] != 0) << i % 64;
	}
	series_match(&chunk->rows, &set, mask);
	match_not_null(chunk, mask);
}

static void
match_entries(ChunkReader *chunk, const WordSet *set, uint64_t *mask)
{
	const int64_t *entries = chunk->dictionary;
	uint8_t accepted[MAX_DICTIONARY_SIZE];

	for (uint32_t code = 0; code < chunk->header->dictionary_size; code++)
		accepted[code] = word_set_contains(set, entries[code]);
	chunk_match_codes(chunk, accepted, mask);
}

/* For words whose order is not that of what is stored. */
static void
match_decoded(ChunkReader *chunk, const WordSet *set, uint64_t *mask)
{
	uint16_t rows[BATCH_CAPACITY];
	int64_t words[BATCH_CAPACITY];

	for (uint32_t first = 0; first < chunk->rows.row_count; first += BATCH_CAPACITY)
	{
		int count = consecutive_rows(first, chunk->rows.row_count, rows);

		chunk_decode(chunk, rows, count, words, NULL);
		for (int i = 0; i < count; i++)
			mask[rows[i] / 64] &= ~((uint64_t) !word_set_contains(set, words[i]) << i % 64);
	}
}

void
chunk_match_bitmap(ChunkReader *chunk, int64_t low, int64_t high, const uint64_t *bits,
				   uint64_t *mask)
{
	WordSet set = {low, high, bits};

	require_intact(chunk_form(chunk) == CHUNK_WORDS);
	if (chunk->header->encoding == ENCODING_WORD_DICTIONARY)
	{
		match_entries(chunk, &set, mask);
		return;
	}
	if (chunk->header->encoding == ENCODING_WORDS)
		series_match(&chunk->rows, &set, mask);
	else
		match_decoded(chunk, &set, mask);
	match_not_null(chunk, mask);
}

void
chunk_match_range(ChunkReader *chunk, int64_t low, int64_t high, uint64_t *mask)
{
	chunk_match_bitmap(chunk, low, high, NULL, mask);
}

bool
chunk_fetch(ChunkRead read, void *source, size_t size, uint32_t row, Arena *arena, Value *value)
{
	ChunkSource from = {read, source, size, arena};
	ChunkHeader header;

	source_read(&from, 0, sizeof(header), &header);
	check_header(&header);
	if (header.has_nulls && series_fetch(&header.nulls, &from, row) != 0)
		return false;

	int64_t word = series_fetch(&header.rows, &from, row);

	require_intact(!has_dictionary(&header) || (uint64_t) word < header.dictionary_size);
	switch ((Encoding) header.encoding)
	{
		case ENCODING_WORDS:
			value->word = word;
			break;
		case ENCODING_SCALED_FLOATS:
			value->word = float_unscale(word, float_scale(header.scaling), header.scaling.single);
			break;
		case ENCODING_WORD_DICTIONARY:
			source_read(&from, header.word_entries + word * sizeof(word), sizeof(word), value);
			break;
		case ENCODING_STRINGS:
			value->string = string_list_fetch(&header.strings, &from, row);
			break;
		case ENCODING_STRING_DICTIONARY:
			value->string = string_list_fetch(&header.strings, &from, word);
			break;
	}
	return true;
}
