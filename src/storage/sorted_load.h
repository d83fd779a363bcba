/* Holds back the rows of a load, to write them in the order of the table's sort key. */
#ifndef LASER_STORAGE_SORTED_LOAD_H
#define LASER_STORAGE_SORTED_LOAD_H

#include "executor/tuptable.h"

#include "storage/page.h"

/* False if the table has no sort key, needs its rows' TIDs at once, or if too many others are being
 * sorted. */
bool sorted_load_begin(Relation relation, TupleDesc descriptor, Stamp stamp);

/* False if no load with this stamp has begun. */
bool sorted_load_add(Relation relation, TupleTableSlot *slot, Stamp stamp);

/* Which loads are meant. A field that is 0 matches all. */
typedef struct LoadFilter
{
	Oid table;
	SubTransactionId from_subtransaction;
} LoadFilter;

void sorted_loads_write(LoadFilter filter);
void sorted_loads_write_command(CommandId cid);

/* Leaves their files to the resource owner, as an abort must. */
void sorted_loads_abandon(LoadFilter filter);

#endif
