/*
 * The fusion scan. It skips morsels by their zone maps, filters the others on encoded data where
 * it can, and only then decodes the surviving rows of the columns that the query needs.
 */
#ifndef LASER_EXEC_SCAN_H
#define LASER_EXEC_SCAN_H

#include "exec/scan_filter.h"
#include "exec/zone_test.h"

/* For EXPLAIN ANALYZE. */
typedef struct ScanStats
{
	atomic_ullong groups_read;
	atomic_ullong groups_skipped;
	atomic_ullong bytes_read; /* from files */
	atomic_ullong rows_read;
	atomic_ullong rows_skipped;
	atomic_ullong removed_by_filters;
	atomic_ullong removed_by_joins;
	atomic_ullong rows_decoded; /* of each column that the scan delivers */
} ScanStats;

typedef struct ScanSpec
{
	MorselSource *source;
	Shape source_shape; /* the operator's columns, then those that only filters read */
	ScanFilter *filters;
	int filter_count;
	ZoneTest *zone_tests;
	int zone_test_count;
	bool wants_extremes; /* only each column's smallest and largest value matter */
	ScanStats *stats;
} ScanSpec;

Operator *scan_create(OperatorBase base, ScanSpec spec);

/* Whether no value of a column of words lies strictly inside the range of a morsel not its own. */
bool scan_is_clustered(Operator *scan, int column);

typedef struct KeyRange
{
	int64_t low;
	int64_t high;
} KeyRange;

/* Of a column of words in the lane's morsel. If it has no zone map, nothing lies inside. */
KeyRange scan_range(const Operator *scan, const Lane *lane, int column);

/* Instead of running the scan: about what share of its source's rows pass. Negative for no rows. */
double scan_selectivity(Operator *scan);

#endif
