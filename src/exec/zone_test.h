/* What a column has to hold somewhere in a morsel, for any of its rows to be of use. */
#ifndef LASER_EXEC_ZONE_TEST_H
#define LASER_EXEC_ZONE_TEST_H

#include "exec/morsel.h"

/* Of words, or of strings by prefix_word(). Both ends are inside. */
typedef struct Span
{
	int64_t low;
	int64_t high;
} Span;

typedef struct ZoneTest
{
	int column; /* of the scan */
	bool passes_nulls;
	int span_count;
	Span *spans;
} ZoneTest;

/* A string's first bytes, as a zone map has them, in the order of signed words. */
static inline int64_t
prefix_word(uint64_t prefix)
{
	return (int64_t) prefix ^ INT64_MIN;
}

bool zone_test_allows(const ZoneTest *test, Shape shape, const Morsel *morsel);

#endif
