/* Vacuum, and the steps that it is made of. */
#ifndef LASER_STORAGE_VACUUM_H
#define LASER_STORAGE_VACUUM_H

#include "commands/vacuum.h"

#include "storage/directory.h"
#include "storage/row_range.h"

typedef struct Vacuum
{
	Relation relation;
	TransactionId horizon;  /* every snapshot counts the transactions before it as finished */
	TransactionId conflict; /* the newest that standbys have been told of */
	GroupList list;         /* as at the start */
	uint32 *kept_rows;      /* of each of those groups, at most; or UNSETTLED */
	BlockNumber block_count;
	uint32 sealed_groups;
	uint32 unsealed_pages; /* of rows that not every snapshot sees yet */
	bool was_alone;        /* so nobody holds a directory entry from before the merges */
} Vacuum;

/* Stands for the rows of a group whose inserters some snapshot must still ask about. */
#define UNSETTLED PG_UINT32_MAX

void relation_vacuum(Relation relation, VacuumParams *parameters, BufferAccessStrategy strategy);

/* Call this before a change that only snapshots which count `xid` as finished may see. */
void vacuum_warn_standbys(Vacuum *vacuum, TransactionId xid);

/* Whether the transaction has committed, and every snapshot knows. */
bool vacuum_all_see(const Vacuum *vacuum, TransactionId xid);

/* Whether no snapshot can see the row. */
bool vacuum_can_remove(const Vacuum *vacuum, const Row *row);

/*
 * Runs a step in a subtransaction, and reports `phase` as the progress afterwards. If the disk is
 * full, warns and returns false: the later steps are what gives space back.
 */
bool vacuum_try(Vacuum *vacuum, void (*step)(Vacuum *vacuum), int phase);

/* Freezes stamps and drops dead groups, which takes no new block. */
void settle_groups(Vacuum *vacuum);

/* Merges the settled groups that are small, row-wise or thinned. */
void merge_groups(Vacuum *vacuum);

/* Drops void marks and folds old deletions. */
void fold_marks(Vacuum *vacuum);

typedef struct SpaceUsage
{
	BlockNumber used;
	BlockNumber end; /* of the last used block */
} SpaceUsage;

/*
 * Makes the free list all that cannot be reached. With `alone`, the caller has the table's
 * exclusive lock: no block needs to wait for a reader, and the end of the file is cut off.
 */
SpaceUsage sweep_space(Relation relation, bool alone);

/* Merges the sparse nodes of both trees. */
void shrink_trees(Relation relation);

/* Closes the holes and cuts the file, if that is worth its exclusive lock and nobody is in the way.
 */
void shrink_file(Vacuum *vacuum, SpaceUsage usage);

#endif
