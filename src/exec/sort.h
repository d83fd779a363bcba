/* Sort and top-N. Rows that tie keep the order of the input's morsels. */
#ifndef LASER_EXEC_SORT_H
#define LASER_EXEC_SORT_H

#include "exec/runtime_filter.h"
#include "exec/sort_keys.h"

#define NO_LIMIT UINT64_MAX

/* Delivers the given columns of the first `bound` rows. If the first key is an integer, `threshold`
 * may be given, and is kept at the values of it that can still be among those. */
Operator *sort_create(OperatorBase base, Operator *input, SortOrder order, uint64_t bound,
					  RuntimeFilter *threshold, const int *columns);

#endif
