/*
 * Window functions over one window. The operator streams sorted rows on one lane, keeps their
 * order, and holds the partitions that its current input batch completes.
 */
#ifndef LASER_EXEC_WINDOW_H
#define LASER_EXEC_WINDOW_H

#include "exec/aggregation.h"
#include "exec/operator.h"

typedef enum FrameUnit
{
	FRAME_ROWS,
	FRAME_GROUPS,
	FRAME_RANGE
} FrameUnit;

typedef enum BoundKind
{
	BOUND_UNBOUNDED,
	BOUND_CURRENT,
	BOUND_PRECEDING,
	BOUND_FOLLOWING
} BoundKind;

typedef struct FrameBound
{
	BoundKind kind;
	const Program *offset; /* of no inputs; NULL if the bound has none */

	/*
	 * For RANGE with an offset: whether `value` is no further from the frame than this bound of
	 * the row whose value is `base`. They point to words or ByteStrings. Use it in on_backend().
	 */
	bool (*admits)(const struct FrameBound *bound, const void *value, const void *base,
				   const void *offset);
	const void *context;
} FrameBound;

typedef enum FrameExclusion
{
	EXCLUDE_NOTHING,
	EXCLUDE_CURRENT_ROW,
	EXCLUDE_GROUP,
	EXCLUDE_TIES
} FrameExclusion;

typedef struct Frame
{
	FrameUnit unit;
	FrameBound start;
	FrameBound end;
	FrameExclusion exclusion;
} Frame;

typedef enum WindowFunctionKind
{
	WINDOW_ROW_NUMBER,
	WINDOW_RANK,
	WINDOW_DENSE_RANK,
	WINDOW_PERCENT_RANK,
	WINDOW_CUME_DIST,
	WINDOW_NTILE,
	WINDOW_LAG,
	WINDOW_LEAD,
	WINDOW_FIRST_VALUE, /* from here on they look at the frame */
	WINDOW_LAST_VALUE,
	WINDOW_NTH_VALUE,
	WINDOW_AGGREGATE
} WindowFunctionKind;

/*
 * Each argument is a program of its own, over the input's columns, so that it is evaluated for
 * just the rows that PostgreSQL would evaluate it for. One that is not given is NULL.
 */
typedef struct WindowFunction
{
	WindowFunctionKind kind;
	ValueKind result_kind;
	const Program *value;
	const Program *number; /* of buckets, or of rows to go */
	const Program *fallback;

	/* For an aggregate: a call of one of the window's aggregations. */
	int aggregation;
	int call;
} WindowFunction;

typedef struct WindowAggregation
{
	const Aggregation *aggregation;

	/* Frees what PostgreSQL keeps for the states so far. Use it in on_backend(). */
	void (*forget_states)(const Aggregation *aggregation);
} WindowAggregation;

typedef struct WindowSpec
{
	/*
	 * Its outputs are the partition's keys, then the order's, and last, for RANGE with an offset,
	 * the value that the rows are ordered by.
	 */
	const Program *keys;
	Shape key_shape;
	int partition_key_count;
	int order_key_count;

	Frame frame;
	bool needs_frames; /* some function looks at them */
	const WindowFunction *functions;
	int function_count;
	const WindowAggregation *aggregations;
	int aggregation_count;
} WindowSpec;

/*
 * `input` is sorted by the partition's keys and then by the order's. Each of `columns` is one of
 * its columns or, counting on from those, a function.
 */
Operator *window_create(OperatorBase base, Operator *input, const WindowSpec *spec,
						const int *columns);

#endif
