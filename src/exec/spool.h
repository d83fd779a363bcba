/* A result that is computed once and read by several operators. */
#ifndef LASER_EXEC_SPOOL_H
#define LASER_EXEC_SPOOL_H

#include "exec/operator.h"

typedef struct Spool Spool;

Spool *spool_create(Operator *input, OperatorStats *stats);

/* Reads the given columns, in the input's order. The first reader to be prepared fills the spool.
 */
Operator *spool_reader_create(OperatorBase base, Spool *spool, const int *columns);

#endif
