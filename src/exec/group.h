/*
 * Hash aggregation. Each lane fills a table of its own; then the lanes take partitions of the hash
 * space, merge the tables' rows in each and deliver them. Over a table that is clustered by a key,
 * most groups are delivered before that, while the input is read: see morsel_grouper.h.
 */
#ifndef LASER_EXEC_GROUP_H
#define LASER_EXEC_GROUP_H

#include "exec/aggregation.h"
#include "exec/operator.h"

/* The first outputs of a group's program, which tell the groups apart. */
typedef struct GroupKeys
{
	int count;       /* without keys there is one group, even of no rows */
	int input_count; /* they read so many of the program's first inputs */
	bool has_range;  /* the only key is a word, and is expected from `low` to `high` */
	int64_t low;
	int64_t high;
} GroupKeys;

/* A key that is a column of words, which comes from a scan past nothing but filters and
 * projections. */
typedef struct ScannedKey
{
	bool exists;
	int in_input;
	int in_scan;
} ScannedKey;

typedef struct GroupSpec
{
	Operator *input;

	/* Its outputs are a group's keys, then the values that it takes from its first row. */
	const Program *program;
	Positions program_inputs;
	Shape row_shape;
	GroupKeys keys;
	ScannedKey scanned_key;

	/* These keys are enough if each of the joins, which lie below, turns out to have a unique key.
	 */
	GroupKeys fewer_keys;
	const Operator **joins;
	int join_count;

	const Aggregation *aggregation; /* or NULL */

	/* For each column, an output of the program or, counting on from those, an aggregate call. */
	const int *columns;

	double expected_rows;
	double expected_groups;
} GroupSpec;

Operator *group_create(OperatorBase base, GroupSpec spec);

#endif
