/* The SQL functions that show and check a table's storage. */
#ifndef LASER_STORAGE_INSPECT_H
#define LASER_STORAGE_INSPECT_H

#include "fmgr.h"
#include "utils/relcache.h"

Datum show_row_groups(PG_FUNCTION_ARGS);
Datum show_column_stats(PG_FUNCTION_ARGS);
Datum verify_table(PG_FUNCTION_ARGS);

void require_laser_table(Relation relation);

/* Starts one of these calls: opens its table, if the caller may read all of it, and its result. */
Relation inspection_begin(FunctionCallInfo fcinfo);
void inspection_add_row(FunctionCallInfo fcinfo, Datum *values, bool *nulls);

#endif
