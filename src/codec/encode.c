/* Chooses a chunk's encoding. */
#include "codec/dictionary.h"
#include "codec/header.h"

/* A word dictionary adds a look-up to every read. This size keeps it in the nearest cache. */
#define MAX_WORD_DICTIONARY_BITS 12

/* It must also save this many bits a row, and a third of the size. */
#define MIN_WORD_DICTIONARY_SAVING 5

static SeriesLayout
write_series(const int64_t *words, uint32_t count, ChunkWriter *writer)
{
	SeriesPlan plan = series_plan(words, count, writer->arena);

	return series_write(&plan, writer);
}

static void
write_nulls(const ChunkInput *input, ChunkHeader *header, ChunkWriter *writer)
{
	int64_t *flags = arena_array(writer->arena, int64_t, input->row_count);

	for (uint32_t row = 0; row < input->row_count; row++)
		flags[row] = input->nulls[row] != 0;
	header->nulls = write_series(flags, input->row_count, writer);
}

/* A NULL takes the word before it, which widens no range and breaks no run. */
static const int64_t *
fill_nulls(const ChunkInput *input, Arena *arena)
{
	const int64_t *words = input->values;
	int64_t *filled = arena_array(arena, int64_t, input->row_count);
	const uint8_t *first_value = memchr(input->nulls, 0, input->row_count);
	int64_t word = first_value != NULL ? words[first_value - input->nulls] : 0;

	for (uint32_t row = 0; row < input->row_count; row++)
		filled[row] = word = input->nulls[row] ? word : words[row];
	return filled;
}

static void
consider_scaling(const int64_t *doubles, SeriesPlan *best, ChunkHeader *header, Arena *arena)
{
	FloatScaling scaling;
	const int64_t *digits = floats_to_digits(doubles, best->row_count, arena, &scaling);

	if (digits == NULL)
		return;

	SeriesPlan plan = series_plan(digits, best->row_count, arena);

	if (plan.size >= best->size)
		return;
	*best = plan;
	header->encoding = ENCODING_SCALED_FLOATS;
	header->scaling = scaling;
}

static void
consider_dictionary(const int64_t *words, SeriesPlan *best, ChunkHeader *header,
					ChunkWriter *writer)
{
	uint32_t width = best->words.layout.width;

	if (width <= MIN_WORD_DICTIONARY_SAVING)
		return;

	uint32_t bits = lesser(width - MIN_WORD_DICTIONARY_SAVING, MAX_WORD_DICTIONARY_BITS);
	Dictionary dictionary = dictionary_of_words(words, best->row_count, 1U << bits, writer->arena);

	if (dictionary.size == 0)
		return;

	SeriesPlan plan = series_plan(dictionary.codes, best->row_count, writer->arena);
	size_t entries_size = dictionary.size * sizeof(int64_t);

	if (plan.size + entries_size > best->size - best->size / 3)
		return;
	*best = plan;
	header->encoding = ENCODING_WORD_DICTIONARY;
	header->dictionary_size = dictionary.size;
	header->word_entries = writer_add(writer, dictionary.entries, entries_size);
}

static void
write_words(const ChunkInput *input, ChunkHeader *header, ChunkWriter *writer)
{
	const int64_t *words = header->has_nulls ? fill_nulls(input, writer->arena) : input->values;
	SeriesPlan best = series_plan(words, input->row_count, writer->arena);

	header->encoding = ENCODING_WORDS;
	if (input->is_float)
		consider_scaling(words, &best, header, writer->arena);
	consider_dictionary(words, &best, header, writer);
	header->rows = series_write(&best, writer);
}

static void
write_strings(const ChunkInput *input, ChunkHeader *header, ChunkWriter *writer)
{
	Dictionary dictionary =
		dictionary_of_strings(input->values, input->nulls, input->row_count, writer->arena);
	ChunkInput list = *input;

	if (dictionary.size > 0)
	{
		header->encoding = ENCODING_STRING_DICTIONARY;
		header->dictionary_size = dictionary.size;
		header->rows = write_series(dictionary.codes, input->row_count, writer);
		list.row_count = dictionary.size;
		list.values = dictionary.entries;
		list.nulls = NULL;
	}
	else
	{
		header->encoding = ENCODING_STRINGS;
		header->rows.row_count = header->rows.words.count = input->row_count;
		header->rows.words.stride = 1;
	}
	header->strings = string_list_write(&list, writer);
}

static bool
any_null(const ChunkInput *input)
{
	uint8_t any = 0;

	for (uint32_t row = 0; input->nulls != NULL && row < input->row_count; row++)
		any |= input->nulls[row];
	return any != 0;
}

const void *
chunk_encode(const ChunkInput *input, Arena *arena, size_t *size)
{
	ChunkHeader *header = arena_new(arena, ChunkHeader, 1);
	ChunkWriter writer = {.arena = arena};

	writer_add(&writer, header, sizeof(*header));
	header->has_nulls = any_null(input);
	if (header->has_nulls)
		write_nulls(input, header, &writer);
	if (input->form == CHUNK_WORDS)
		write_words(input, header, &writer);
	else
		write_strings(input, header, &writer);
	return writer_finish(&writer, size);
}
