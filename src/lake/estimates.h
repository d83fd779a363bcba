/* What the footers of a foreign table's files suggest, so that ANALYZE is not needed. */
#ifndef LASER_LAKE_ESTIMATES_H
#define LASER_LAKE_ESTIMATES_H

#include "lake/files.h"
#include "storage/group_scan.h"

double files_total_size(const LakeFiles *files);
double files_estimate_rows(LakeFiles *files);

/* Returns the table's rows. `columns` has an entry for each of `attributes`, an integer list. */
double lake_estimate(Relation relation, LakeFiles *files, const List *attributes,
					 ColumnEstimate *columns);

#endif
