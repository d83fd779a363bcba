/*
 * For a window that keeps only the first ranks of each partition: drops, before they are sorted,
 * rows that enough others of their partition are known to come before. Each lane goes by the rows
 * that it has seen itself, so the window still has to rank what is left.
 */
#ifndef LASER_EXEC_SHORTLIST_H
#define LASER_EXEC_SHORTLIST_H

#include "exec/program.h"
#include "exec/sort_keys.h"

#define SHORTLIST_LONGEST 256

typedef struct ShortlistSpec
{
	const Program *keys; /* the partition's */
	Shape key_shape;
	SortKey order; /* the first key of the order: of integers, floats or numerics */
	int length;    /* 1 to SHORTLIST_LONGEST */
} ShortlistSpec;

Operator *shortlist_create(Operator *input, ShortlistSpec spec);

#endif
