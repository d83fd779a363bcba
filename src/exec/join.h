/* The hash join. Without keys it compares every pair of rows. */
#ifndef LASER_EXEC_JOIN_H
#define LASER_EXEC_JOIN_H

#include "exec/join_table.h"

/* The left input is the one that probes. */
typedef enum JoinKind
{
	INNER_JOIN,
	LEFT_JOIN,
	RIGHT_JOIN,
	FULL_JOIN,
	SEMI_JOIN,
	ANTI_JOIN,
	RIGHT_SEMI_JOIN,
	RIGHT_ANTI_JOIN,
	MARK_JOIN /* every left row, with a boolean for whether it has a match */
} JoinKind;

typedef struct JoinColumn
{
	enum
	{
		FROM_PROBE,
		FROM_BUILD,
		FROM_MARK
	} side;
	int index;
} JoinColumn;

typedef struct JoinSpec
{
	JoinKind kind;
	Operator *probe;
	const Program *probe_keys;
	JoinBuild build;
	const JoinColumn *columns;

	/* Or NULL. Output 0 is a guard that says whether a pair with equal keys matches. */
	const Program *residual;
	Shape residual_shape;
	const JoinColumn *residual_columns;

	/* The mark is that of IN, and may be NULL: because the only key is, or output 1 of `residual`.
	 */
	bool null_aware_key;
	bool has_test;
} JoinSpec;

Operator *join_create(OperatorBase base, JoinSpec spec);

/* Once it is prepared: whether it is known to have one key, which no two build rows share. */
bool join_key_is_unique(const Operator *op);

#endif
