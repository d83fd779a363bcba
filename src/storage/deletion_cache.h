/* Remembers deleted rows to which indexes still lead, so that they need not be looked up again. */
#ifndef LASER_STORAGE_DELETION_CACHE_H
#define LASER_STORAGE_DELETION_CACHE_H

#include "storage/visibility.h"

/*
 * Takes note of a row that was found invisible. Returns whether indexes may forget it: no snapshot
 * sees it, and no crash can bring it back.
 */
bool deletion_cache_add(Relation relation, const Row *row);

/* True if the row is known to be deleted for the snapshot. `is_gone` is then set as above. */
bool deletion_cache_hides(Relation relation, RowNumber row, Snapshot snapshot, bool *is_gone);

/* For when this transaction's own deletions may have been undone, or are no longer its own. */
void deletion_cache_forget_own(void);

/* For when a file's row numbers start again. */
void deletion_cache_forget_all(void);

#endif
