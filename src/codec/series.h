/*
 * One word per row, packed; or, where the rows form long runs, one per run. Values, dictionary
 * codes and NULL flags are all series.
 */
#ifndef LASER_CODEC_SERIES_H
#define LASER_CODEC_SERIES_H

#include "codec/packed.h"

typedef struct SeriesLayout
{
	PackedLayout words;
	uint32_t row_count;
	uint32_t run_starts; /* if there are fewer words than rows: a uint16_t per run but the first */
} SeriesLayout;

typedef struct SeriesPlan
{
	PackedPlan words;
	uint32_t row_count;
	const uint16_t *run_starts;
	size_t size;
} SeriesPlan;

SeriesPlan series_plan(const int64_t *words, uint32_t count, Arena *arena);
SeriesLayout series_write(const SeriesPlan *plan, ChunkWriter *writer);

typedef struct Series
{
	Packed words;
	uint32_t row_count;
	const uint16_t *run_starts; /* NULL without runs */
	struct RunIndex *run_index; /* built on first use */
	Arena *arena;
} Series;

Series series_open(const SeriesLayout *layout, const ChunkImage *image);
int64_t series_fetch(const SeriesLayout *layout, const ChunkSource *source, uint32_t row);

/* Decodes as chunk_decode() does, each word cut to `size` bytes. */
void series_decode(Series *series, const uint16_t *rows, int count, int size, void *output);

/* Clears the bits in `mask` of the rows that are not in `set`. */
void series_match(const Series *series, const WordSet *set, uint64_t *mask);

#endif
