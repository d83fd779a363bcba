/* Running a subquery whose one value the rest of the query needs. */
#ifndef LASER_EXEC_SCALAR_H
#define LASER_EXEC_SCALAR_H

#include "exec/operator.h"
#include "exec/program.h"

/* `input` has one lane. An error in the data, or a second row, is kept in the Scalar for whoever
 * reads it. */
void scalar_compute(Scalar *scalar, Operator *input, int column);

/* Makes it the result of a subquery that has several rows. */
void scalar_set_ambiguous(Scalar *scalar);

#endif
