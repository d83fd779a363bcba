/* laser.native_functions(): the SQL functions that have kernels, as a regprocedure[]. */
#ifndef LASER_PLAN_NATIVE_FUNCTIONS_H
#define LASER_PLAN_NATIVE_FUNCTIONS_H

#include "fmgr.h"

Datum list_native_functions(PG_FUNCTION_ARGS);

#endif
