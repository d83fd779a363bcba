/* LIMIT, OFFSET and WITH TIES. */
#ifndef LASER_EXEC_LIMIT_H
#define LASER_EXEC_LIMIT_H

#include "exec/sort.h"

/* After `count` rows come those that equal the last one in `ties`, if that has keys. */
Operator *limit_create(OperatorBase base, Operator *input, uint64_t offset, uint64_t count,
					   SortOrder ties, const int *columns);

#endif
