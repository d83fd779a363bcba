/* The order of text under a locale of the C library, on any thread. */
#ifndef LASER_KERNELS_COLLATION_H
#define LASER_KERNELS_COLLATION_H

#include <locale.h>

#include "kernels/ordering.h"

typedef struct Collation
{
	locale_t locale;

	/*
	 * Per byte, the rank of that character before case and accents count. Two strings are in the
	 * order of their first unequal ranks, if no byte up to there has rank 0.
	 */
	uint8_t ranks[256];
} Collation;

/* Learns the ranks from strcoll_l(), which takes about a millisecond. */
void collation_learn(Collation *collation, locale_t locale);

typedef struct TextOrdering
{
	Ordering ordering;
	const Collation *collation; /* NULL for the order of bytes */
	bool ignores_padding;       /* as char(n) does */
} TextOrdering;

TextOrdering text_ordering(const Collation *collation, bool ignores_padding);

#endif
