/* UNION ALL, and the partitions of a table. */
#ifndef LASER_EXEC_APPEND_H
#define LASER_EXEC_APPEND_H

#include "exec/operator.h"

/* The inputs all have the operator's shape. There may be none. */
Operator *append_create(OperatorBase base, Operator **inputs, int input_count);

#endif
