/* VACUUM FULL and CLUSTER. */
#ifndef LASER_STORAGE_REWRITE_H
#define LASER_STORAGE_REWRITE_H

#include "access/tableam.h"

void relation_copy_for_cluster(Relation source, Relation target, Relation index, bool use_sort,
							   TransactionId horizon, TransactionId *xid_cutoff,
							   MultiXactId *multi_cutoff, double *kept, double *removed,
							   double *recently_dead);

#endif
