/* UNION ALL, and the partitions of a table. */
#ifndef LASER_EXEC_APPEND_H
#define LASER_EXEC_APPEND_H

#include "exec/operator.h"

/* `columns` says, for each input, which of its columns are delivered. */
Operator *append_create(OperatorBase base, Operator **inputs, int *const *columns, int input_count);

#endif
