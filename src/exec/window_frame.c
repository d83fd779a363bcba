#include "exec/window_frame.h"

#define SQLSTATE_NULL_NOT_ALLOWED "22004"
#define SQLSTATE_INVALID_FRAME_OFFSET "22013"

/* No partition is this long, and twice as much still fits a word. */
#define FARTHEST (INT64_C(1) << 61)

typedef struct FrameSearch
{
	FrameFinder *finder;
	WindowBatch *batch;
} FrameSearch;

static BoundCursor
start_bound(const Frame *frame, const FrameBound *bound, Lane *lane)
{
	BoundCursor cursor = {.bound = bound, .is_end = bound == &frame->end};
	const char *name = cursor.is_end ? "ending" : "starting";

	if (bound->offset == NULL)
		return cursor;

	const Vector *offset = program_run(lane_start_program(lane, bound->offset), NULL, 1);

	if (vector_is_null(offset, 0))
		fail(SQLSTATE_NULL_NOT_ALLOWED, "frame %s offset must not be null", name);
	if (frame->unit != FRAME_RANGE && *(const int64_t *) offset->values < 0)
		fail(SQLSTATE_INVALID_FRAME_OFFSET, "frame %s offset must not be negative", name);
	cursor.offset = offset->values;
	return cursor;
}

FrameFinder
frame_finder(const Frame *frame, Lane *lane)
{
	FrameFinder finder = {.frame = frame, .start = start_bound(frame, &frame->start, lane)};

	finder.end = start_bound(frame, &frame->end, lane);
	return finder;
}

static int64_t
clamp(int64_t row, int64_t low, int64_t high)
{
	return row < low ? low : row > high ? high : row;
}

/* In rows or in groups: how far the bound lies after the current one's start. */
static int64_t
distance(const BoundCursor *cursor)
{
	int64_t offset = cursor->offset ? clamp(*(const int64_t *) cursor->offset, 0, FARTHEST) : 0;

	return (cursor->bound->kind == BOUND_PRECEDING ? -offset : offset) + cursor->is_end;
}

static int64_t
find_by_groups(BoundCursor *cursor, const WindowRows *rows, const RowPlace *place)
{
	int64_t wanted = place->earlier_groups + distance(cursor);

	for (; cursor->earlier_groups < wanted && cursor->row < place->partition_end;
		 cursor->earlier_groups++)
		cursor->row = window_rows_next_change(rows, cursor->row, NEW_PEERS);
	return cursor->row;
}

/* NULLs are no distance from each other, and out of reach of every value. */
static int64_t
find_by_range(BoundCursor *cursor, WindowRows *rows, int64_t row, const RowPlace *place)
{
	int column = rows->shape.width - 1;
	Vector base = window_rows_slice(rows, column, row);

	if (vector_is_null(&base, 0))
		return cursor->is_end ? place->peers_end : place->peers_start;
	while (row == place->peers_start && cursor->row < place->partition_end)
	{
		Vector other = window_rows_slice(rows, column, cursor->row);
		bool passes = vector_is_null(&other, 0)
						  ? cursor->row < row
						  : cursor->bound->admits(cursor->bound, other.values, base.values,
												  cursor->offset) == cursor->is_end;

		if (!passes)
			break;
		cursor->row = window_rows_next_change(rows, cursor->row, NEW_PEERS);
		window_rows_trim(rows);
		base = window_rows_slice(rows, column, row);
	}
	return cursor->row;
}

ALWAYS_INLINE int64_t
find_bound(BoundCursor *cursor, FrameUnit unit, WindowRows *rows, int64_t row,
		   const RowPlace *place)
{
	if (cursor->bound->kind == BOUND_UNBOUNDED)
		return cursor->is_end ? place->partition_end : place->partition_start;
	if (unit == FRAME_ROWS)
		return clamp(row + distance(cursor), place->partition_start, place->partition_end);
	if (cursor->bound->kind == BOUND_CURRENT)
		return cursor->is_end ? place->peers_end : place->peers_start;
	if (row == place->partition_start)
	{
		cursor->row = row;
		cursor->earlier_groups = 0;
	}
	return unit == FRAME_GROUPS ? find_by_groups(cursor, rows, place)
								: find_by_range(cursor, rows, row, place);
}

static void
exclude(FrameExclusion exclusion, int64_t row, const RowPlace *place, RowRange *parts)
{
	RowRange whole = parts[0];
	RowRange itself = {clamp(row, whole.start, whole.end), clamp(row + 1, whole.start, whole.end)};
	RowRange gap = exclusion == EXCLUDE_CURRENT_ROW
					   ? itself
					   : (RowRange){clamp(place->peers_start, whole.start, whole.end),
									clamp(place->peers_end, whole.start, whole.end)};

	parts[0].end = gap.start;
	parts[1] = (RowRange){itself.start, exclusion == EXCLUDE_TIES ? itself.end : itself.start};
	parts[2] = (RowRange){gap.end, whole.end};
}

static void
find_frames(void *argument)
{
	FrameFinder *finder = ((FrameSearch *) argument)->finder;
	WindowBatch *batch = ((FrameSearch *) argument)->batch;
	const Frame *frame = finder->frame;

	batch->part_count = frame->exclusion == EXCLUDE_NOTHING ? 1 : FRAME_PARTS;
	for (int i = 0; i < batch->count; i++)
	{
		int64_t row = batch->first + i;
		const RowPlace *place = &batch->places[i];
		int64_t start = find_bound(&finder->start, frame->unit, batch->rows, row, place);
		int64_t end = find_bound(&finder->end, frame->unit, batch->rows, row, place);

		batch->frames[i][0] = (RowRange){start, end > start ? end : start};
		if (frame->exclusion != EXCLUDE_NOTHING)
			exclude(frame->exclusion, row, place, batch->frames[i]);
	}
}

void
frames_find(FrameFinder *finder, WindowBatch *batch)
{
	on_backend(find_frames, &(FrameSearch){finder, batch});
}
