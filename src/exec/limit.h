/* LIMIT, OFFSET and WITH TIES. */
#ifndef LASER_EXEC_LIMIT_H
#define LASER_EXEC_LIMIT_H

#include "exec/sort.h"

#define NEGATIVE_OFFSET_MESSAGE "OFFSET must not be negative"
#define NEGATIVE_LIMIT_MESSAGE "LIMIT must not be negative"

/*
 * `counts` has no inputs, and gives the offset and the count. After that many rows come those that
 * equal the last one in `ties`, if that has keys.
 */
Operator *limit_create(OperatorBase base, Operator *input, const Program *counts, SortOrder ties,
					   const int *columns);

#endif
