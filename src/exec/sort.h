/* Sort and top-N. Rows that tie keep the order of the input's morsels. */
#ifndef LASER_EXEC_SORT_H
#define LASER_EXEC_SORT_H

#include "exec/sort_keys.h"

#define NO_LIMIT UINT64_MAX

/* Delivers the given columns of the first `bound` rows. */
Operator *sort_create(OperatorBase base, Operator *input, SortOrder order, uint64_t bound,
					  const int *columns);

#endif
