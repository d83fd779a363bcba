/* The options of servers, user mappings and foreign tables, and who may set them. */
#ifndef LASER_LAKE_OPTIONS_H
#define LASER_LAKE_OPTIONS_H

#include "fmgr.h"
#include "nodes/pg_list.h"

#include "lake/library.h"

/* NULL if it is not set. */
const char *option_value(const List *options, const char *name);

StoreOptions store_options(const char *path, Oid server);

/* Checks the form of a path. A local one needs the privileges of `local_role`. */
void check_path(const char *path, Oid local_role);

/* A server of laser's wrapper that the user may use. */
Oid usable_server(const char *name);

bool is_lake_server(Oid server);

Datum validate_lake_options(PG_FUNCTION_ARGS);

#endif
