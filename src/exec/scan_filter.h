/*
 * The conditions that a scan applies itself, each to a mask of a whole morsel. None of them can
 * fail, so they run in any order, and on values that no row has.
 */
#ifndef LASER_EXEC_SCAN_FILTER_H
#define LASER_EXEC_SCAN_FILTER_H

#include "exec/morsel.h"
#include "exec/program.h"
#include "exec/runtime_filter.h"

/* PostgreSQL, which allocates the filters, aligns memory to 8 bytes only. */
typedef __int128 Unbounded __attribute__((aligned(8)));

/* Where a comparison flips, as far as it has been narrowed down. */
typedef struct Threshold
{
	const Program *program; /* or NULL. Its output 0 flips once as the column's value grows. */
	ProgramState *state;
	int scale;
	Unbounded below; /* the largest value known to lie before the flip */
	Unbounded above; /* the smallest known to lie after it */
} Threshold;

typedef struct ScanFilter
{
	Positions columns; /* of the scan; the inputs of the programs */

	/* One of these two. The program's output 0 is a guard. */
	const Program *program;
	const RuntimeFilter *keys;
	ProgramState *zone_state; /* of the program, for morsels in which its inputs are constant */

	/* If either has a program, the filter is "at least this and at most that". */
	Threshold lower;
	Threshold upper;

	bool any_integer_is_valid; /* the only column's type has no gaps, as an enum has */
	atomic_ullong *removed;    /* for EXPLAIN */
} ScanFilter;

/* On the backend's thread: false if no row of the morsel can pass. */
bool scan_filter_consult_zone(ScanFilter *filter, Shape shape, const Morsel *morsel, Arena *arena,
							  PassingRange *range);

/* False of a runtime filter that is not ready, or would have to let the morsel's NULLs pass. */
bool scan_filter_applies(const ScanFilter *filter, const Morsel *morsel);

/* One lane's use of a filter. */
typedef struct FilterState
{
	const ScanFilter *filter;
	int index;
	ProgramState *program;
	Vector *inputs;

	/* Fading sums, from which the scan orders its filters. */
	double rows_in;
	double rows_out;
	double nanoseconds;
} FilterState;

FilterState filter_state(const ScanFilter *filter, int index, Lane *lane);

/*
 * Both clear the bits of the rows that do not pass. The first works on encoded data, and returns
 * false if it cannot, or if `row_count` rows are cheaper to decode.
 */
bool filter_encoded(FilterState *state, MorselReader *reader, uint32_t row_count, uint64_t *mask);
void filter_decoded(FilterState *state, MorselReader *reader, uint64_t *mask);

#endif
