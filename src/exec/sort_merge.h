/* The merge of the sorted runs that a sort has spilled. */
#ifndef LASER_EXEC_SORT_MERGE_H
#define LASER_EXEC_SORT_MERGE_H

#include "exec/sort_keys.h"
#include "exec/spill.h"

typedef struct SortedRun
{
	struct SortedRun *earlier; /* of the same lane */
	ChunkList chunks;
} SortedRun;

typedef struct RunMerge RunMerge;

/* `latest` has each lane's last run. Where there are too many runs, some are merged beforehand. */
RunMerge *run_merge_create(SpillFile *file, const RowLayout *layout, SortOrder order,
						   SortedRun *const *latest, int lanes, Arena *arena);

/* Lists up to `capacity` more rows, which last until the next call. None at the end. */
int run_merge_next(RunMerge *merge, int capacity, char **rows);

void run_merge_end(RunMerge *merge);

#endif
