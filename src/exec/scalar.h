/* Running a subquery whose one value the rest of the query needs. */
#ifndef LASER_EXEC_SCALAR_H
#define LASER_EXEC_SCALAR_H

#include "exec/operator.h"
#include "exec/program.h"

#define SEVERAL_ROWS_MESSAGE "more than one row returned by a subquery used as an expression"

/* `input` has one lane. An error in the data, or a second row, is kept in the Scalar for whoever
 * reads it. */
void scalar_compute(Scalar *scalar, Operator *input, int column);

#endif
