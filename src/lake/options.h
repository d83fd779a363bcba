/* The options of servers, user mappings and foreign tables, and who may set them. */
#ifndef LASER_LAKE_OPTIONS_H
#define LASER_LAKE_OPTIONS_H

#include "fmgr.h"
#include "nodes/execnodes.h"

#include "lake/library.h"

/* NULL if it is not set. */
const char *option_value(const List *options, const char *name);

/* With the keys of the mapping for `user`, or for the current one if that is InvalidOid. */
StoreOptions store_options(const char *path, Oid server, Oid user);

/* The owner of the view through which a query scans a table, or InvalidOid. */
Oid scanning_user(const EState *estate, Index table);

/* Checks the form of a path. A local one needs the privileges of `local_role`. */
void check_path(const char *path, Oid local_role);

/* A server of laser's wrapper that the user may use. */
Oid usable_server(const char *name);

bool is_lake_server(Oid server);

Datum validate_lake_options(PG_FUNCTION_ARGS);

#endif
