/* The foreign-data wrapper over Parquet and ORC files, and its SQL functions. */
#ifndef LASER_LAKE_WRAPPER_H
#define LASER_LAKE_WRAPPER_H

#include "fmgr.h"
#include "utils/relcache.h"

bool relation_is_lake(Relation relation);

Datum handle_lake_wrapper(PG_FUNCTION_ARGS);
Datum attach_files(PG_FUNCTION_ARGS);
Datum export_query(PG_FUNCTION_ARGS);

#endif
