/* Finding each row's frame. */
#ifndef LASER_EXEC_WINDOW_FRAME_H
#define LASER_EXEC_WINDOW_FRAME_H

#include "exec/window_rows.h"

/* An exclusion cuts a frame in two, and may leave the row itself between them. */
#define FRAME_PARTS 3

/* The rows from `start` to before `end`. It is never reversed. */
typedef struct RowRange
{
	int64_t start;
	int64_t end;
} RowRange;

/* A batch of rows whose partitions are complete. From row to row, no end of a part goes back. */
typedef struct WindowBatch
{
	WindowRows *rows;
	int64_t first;
	int count;
	int part_count; /* 1 without an exclusion */
	RowPlace places[BATCH_CAPACITY];
	RowRange frames[BATCH_CAPACITY][FRAME_PARTS];
} WindowBatch;

/* Where one bound of the frames has got to. */
typedef struct BoundCursor
{
	const FrameBound *bound;
	bool is_end;
	const void *offset; /* a word or a ByteString */
	int64_t row;
	int64_t earlier_groups; /* of `row` */
} BoundCursor;

typedef struct FrameFinder
{
	const Frame *frame;
	BoundCursor start;
	BoundCursor end;
} FrameFinder;

/* Evaluates the offsets, and fails if one is NULL or negative. */
FrameFinder frame_finder(const Frame *frame, Lane *lane);

/* Fills in the frames of a batch that has its places, and follows the last. */
void frames_find(FrameFinder *finder, WindowBatch *batch);

#endif
