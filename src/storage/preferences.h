/* What laser.configure() sets. No reader needs it, so it lies in a table that pg_dump finds. */
#ifndef LASER_STORAGE_PREFERENCES_H
#define LASER_STORAGE_PREFERENCES_H

#include "fmgr.h"
#include "utils/relcache.h"

typedef struct SortKey
{
	int count;
	AttrNumber columns[INDEX_MAX_KEYS];
	Oid operators[INDEX_MAX_KEYS];
	Oid collations[INDEX_MAX_KEYS];
} SortKey;

/* The copy that a rewrite makes of a table has that table's preferences. */
int preferred_zstd_level(Relation relation);

/* Leaves out the columns that are gone or can no longer be sorted. */
SortKey preferred_sort_key(Relation relation);

Datum configure_table(PG_FUNCTION_ARGS);

/* The input function of laser.table_name. */
Datum read_table_name(PG_FUNCTION_ARGS);

#endif
