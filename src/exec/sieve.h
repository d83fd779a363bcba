/*
 * Applies a runtime filter to every row. A scan need not, so an aggregate above it can make groups
 * of some of their rows, and an outer join can miss partners. All such rows fail the filter.
 */
#ifndef LASER_EXEC_SIEVE_H
#define LASER_EXEC_SIEVE_H

#include "exec/operator.h"
#include "exec/runtime_filter.h"

/* It has its input's columns, of which `key` is the filter's. */
Operator *sieve_create(Operator *input, int key, const RuntimeFilter *filter);

#endif
