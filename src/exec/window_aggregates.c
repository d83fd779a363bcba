#include "exec/window_aggregates.h"

#include "exec/aggregate.h"

/* With floats, a part of up to this many rows is combined row by row, to round as PostgreSQL. */
#define SHORT_PART 32

#define MOST_LEVELS 63

/* The states of runs are made anew once they point to this much more than twice their first size.
 */
#define ARENA_SLACK ((size_t) 4 << 20)

/* States of aligned runs of rows: level k has one for every 2^k rows, as a ring. */
typedef struct RunStates
{
	char *states;
	int64_t *owners; /* the number, plus one, of the run whose state each is */
} RunStates;

struct FrameAggregator
{
	WindowAggregation source;
	AggregationState *aggregation;
	size_t state_size;
	bool only_grows;
	bool has_floats;
	WindowRows *rows;
	Arena *states_arena; /* for what outlasts a batch */
	Arena *batch_arena;

	/* The last frame, if frames only grow or states cannot be combined. */
	char *last_state;
	RowRange last_frame;

	RunStates levels[MOST_LEVELS];
	int64_t ring_rows; /* a power of two: how many neighbouring rows the rings cover */
	size_t first_size; /* of their arena, after the first batch; 0 until then */
	int64_t made_until[FRAME_PARTS]; /* how far each part has had the states of single rows made */

	/* What is still to be added to states: rows, or after them other states, in order. */
	int row_count;
	int64_t picks[BATCH_CAPACITY];
	char *row_targets[BATCH_CAPACITY];
	int source_count;
	char *sources[BATCH_CAPACITY];
	char *source_targets[BATCH_CAPACITY];

	/* The batch's different frames, and which one each row has. */
	int frame_count;
	uint16_t firsts[BATCH_CAPACITY];
	uint16_t frame_of[BATCH_CAPACITY];
	char *frame_states[BATCH_CAPACITY];

	Vector *frame_results;
	VectorBuffer *frame_buffers;
	Vector *results;
	VectorBuffer *buffers;
};

FrameAggregator *
frame_aggregator_start(const WindowAggregation *aggregation, const Frame *frame, Lane *lane)
{
	FrameAggregator *self = arena_new(&lane->arena, FrameAggregator, 1);
	int call_count = aggregation->aggregation->call_count;
	ValueKind *kinds = arena_new(&lane->arena, ValueKind, call_count);

	for (int i = 0; i < call_count; i++)
	{
		kinds[i] = aggregation->aggregation->calls[i].kind;
		self->has_floats |= kinds[i] == VALUE_FLOAT;
	}
	self->source = *aggregation;
	self->aggregation = aggregation_start(aggregation->aggregation, &lane->arena, 0);
	self->state_size = aggregation_state_size(aggregation->aggregation);
	self->only_grows = frame->exclusion == EXCLUDE_NOTHING && frame->start.kind == BOUND_UNBOUNDED;
	self->states_arena = lane_new_arena(lane);
	self->batch_arena = lane_new_arena(lane);
	self->frame_results = arena_new(&lane->arena, Vector, call_count);
	self->frame_buffers = vector_buffers((Shape){call_count, kinds}, &lane->arena);
	self->results = arena_new(&lane->arena, Vector, call_count);
	self->buffers = vector_buffers((Shape){call_count, kinds}, &lane->arena);
	self->last_frame = (RowRange){NO_ROW, NO_ROW};
	aggregation_keep_in(self->aggregation,
						self->only_grows && !aggregation_is_serial(aggregation->aggregation)
							? self->batch_arena
							: self->states_arena);
	return self;
}

void
frame_aggregator_stop(FrameAggregator *self)
{
	aggregation_stop(self->aggregation);
}

static void
flush_rows(FrameAggregator *self)
{
	int count = self->row_count;

	if (count == 0)
		return;

	/* Each state's rows come together. */
	GroupTargets targets = {self->row_targets, NULL,
							self->row_targets[0] == self->row_targets[count - 1]};

	aggregation_update(
		self->aggregation,
		window_rows_gather(self->rows, self->source.aggregation->program, self->picks, count),
		count, &targets);
	self->row_count = 0;
	window_rows_trim(self->rows);
	crew_checkpoint();
}

static void
add_rows(FrameAggregator *self, char *target, RowRange range)
{
	for (int64_t row = range.start; row < range.end; row++)
	{
		self->picks[self->row_count] = row;
		self->row_targets[self->row_count++] = target;
		if (self->row_count == BATCH_CAPACITY)
			flush_rows(self);
	}
}

static void
flush_states(FrameAggregator *self)
{
	aggregation_combine(self->aggregation, self->source_targets, self->sources, self->source_count);
	self->source_count = 0;
	crew_checkpoint();
}

static void
add_state(FrameAggregator *self, char *target, char *source)
{
	self->sources[self->source_count] = source;
	self->source_targets[self->source_count++] = target;
	if (self->source_count == BATCH_CAPACITY)
		flush_states(self);
}

static bool
has_grown_into(RowRange earlier, RowRange later)
{
	return earlier.start == later.start && earlier.end <= later.end;
}

static void
make_growing_frames(FrameAggregator *self, const WindowBatch *batch)
{
	char *additions = arena_alloc_zero(self->batch_arena, self->frame_count * self->state_size);
	char *earlier_states[BATCH_CAPACITY];
	char *previous = self->last_state;

	for (int i = 0; i < self->frame_count; i++)
	{
		RowRange frame = batch->frames[self->firsts[i]][0];
		bool has_grown = has_grown_into(self->last_frame, frame);

		earlier_states[i] = has_grown ? previous : NULL;
		add_rows(self, has_grown ? additions + i * self->state_size : self->frame_states[i],
				 (RowRange){has_grown ? self->last_frame.end : frame.start, frame.end});
		previous = self->frame_states[i];
		self->last_frame = frame;
	}
	flush_rows(self);
	for (int i = 0; i < self->frame_count; i++)
		if (earlier_states[i] != NULL)
		{
			add_state(self, self->frame_states[i], earlier_states[i]);
			add_state(self, self->frame_states[i], additions + i * self->state_size);
		}
	flush_states(self);

	/* The next batch goes on from the last state, so that takes this batch's memory with it. */
	Arena older = *self->states_arena;

	self->last_state = previous;
	*self->states_arena = *self->batch_arena;
	*self->batch_arena = older;
}

/* Marks a run's state as made, and says whether it was not. */
static bool
claim_run(FrameAggregator *self, int level, int64_t number, char **state)
{
	RunStates *runs = &self->levels[level];
	int64_t count = self->ring_rows >> level;
	int64_t place = number & (count - 1);

	if (runs->states == NULL)
	{
		runs->states = arena_alloc(self->states_arena, count * self->state_size);
		runs->owners = arena_new(self->states_arena, int64_t, count);
	}
	*state = runs->states + place * self->state_size;
	if (runs->owners[place] == number + 1)
		return false;
	runs->owners[place] = number + 1;
	memset(*state, 0, self->state_size);
	return true;
}

/* The states of its single rows are made already. */
static char *
run_state(FrameAggregator *self, int level, int64_t number)
{
	char *state;

	if (claim_run(self, level, number, &state))
		for (int half = 0; half < 2; half++)
			add_state(self, state, run_state(self, level - 1, 2 * number + half));
	return state;
}

static void
make_single_rows(FrameAggregator *self, const WindowBatch *batch)
{
	for (int i = 0; i < self->frame_count; i++)
		for (int k = 0; k < batch->part_count; k++)
		{
			RowRange part = batch->frames[self->firsts[i]][k];
			int64_t row = part.start > self->made_until[k] ? part.start : self->made_until[k];

			for (char *state; row < part.end; row++)
				if (claim_run(self, 0, row, &state))
					add_rows(self, state, (RowRange){row, row + 1});
			self->made_until[k] = row;
		}
	flush_rows(self);
}

static void
add_part(FrameAggregator *self, char *target, RowRange part)
{
	bool is_short = self->has_floats && part.end - part.start <= SHORT_PART;

	for (int64_t row = part.start; row < part.end;)
	{
		/* The longest run that starts here and fits. */
		int fitting = 63 - __builtin_clzll(part.end - row);
		int level = is_short ? 0 : __builtin_ctzll(row | INT64_C(1) << fitting);

		add_state(self, target, run_state(self, level, row >> level));
		row += INT64_C(1) << level;
	}
}

/* Starts over if the rings do not cover all of the batch's frames, or have gathered much waste. */
static void
prepare_rings(FrameAggregator *self, const WindowBatch *batch)
{
	int64_t span =
		batch->frames[batch->count - 1][batch->part_count - 1].end - batch->frames[0][0].start;

	if (self->first_size == 0)
		self->first_size = self->states_arena->held;
	if (span <= self->ring_rows && self->states_arena->held <= 2 * self->first_size + ARENA_SLACK)
		return;
	arena_reset(self->states_arena);
	memset(self->levels, 0, sizeof(self->levels));
	memset(self->made_until, 0, sizeof(self->made_until));
	self->first_size = 0;
	self->ring_rows = 1;
	while (self->ring_rows < span)
		self->ring_rows *= 2;
}

static void
make_moving_frames(FrameAggregator *self, const WindowBatch *batch)
{
	prepare_rings(self, batch);
	make_single_rows(self, batch);
	for (int i = 0; i < self->frame_count; i++)
		for (int k = 0; k < batch->part_count; k++)
			add_part(self, self->frame_states[i], batch->frames[self->firsts[i]][k]);
	flush_states(self);
}

static void
forget_hosted_states(void *argument)
{
	const WindowAggregation *source = argument;

	source->forget_states(source->aggregation);
}

static void
forget_states(FrameAggregator *self)
{
	arena_reset(self->states_arena);
	on_backend(forget_hosted_states, &self->source);
	self->last_state = arena_alloc_zero(self->states_arena, self->state_size);
}

static void
keep_frame_results(FrameAggregator *self, int frame, const Vector *results)
{
	for (int i = 0; i < self->source.aggregation->call_count; i++)
	{
		VectorBuffer *buffer = &self->frame_buffers[i];
		size_t width = value_width(buffer->kind);
		char *kept = (char *) buffer_values(buffer) + frame * width;

		buffer_nulls(buffer)[frame] = vector_is_null(&results[i], 0);
		if (!vector_is_null(&results[i], 0))
			value_keep(memcpy(kept, results[i].values, width), buffer->kind, self->batch_arena);
		self->frame_results[i] = (Vector){.values = buffer->values, .nulls = buffer->nulls};
	}
}

static const Vector *
finish_serial_frames(FrameAggregator *self, const WindowBatch *batch)
{
	for (int i = 0; i < self->frame_count; i++)
	{
		const RowRange *parts = batch->frames[self->firsts[i]];

		if (batch->part_count == 1 && has_grown_into(self->last_frame, parts[0]))
			add_rows(self, self->last_state, (RowRange){self->last_frame.end, parts[0].end});
		else
		{
			forget_states(self);
			for (int k = 0; k < batch->part_count; k++)
				add_rows(self, self->last_state, parts[k]);
		}
		flush_rows(self);
		self->last_frame = parts[0];
		keep_frame_results(self, i, aggregation_finish(self->aggregation, &self->last_state, 1));
	}
	return self->frame_results;
}

static const Vector *
finish_combined_frames(FrameAggregator *self, const WindowBatch *batch)
{
	char *states = arena_alloc_zero(self->batch_arena, self->frame_count * self->state_size);

	for (int i = 0; i < self->frame_count; i++)
		self->frame_states[i] = states + i * self->state_size;
	if (self->only_grows)
		make_growing_frames(self, batch);
	else
		make_moving_frames(self, batch);
	return aggregation_finish(self->aggregation, self->frame_states, self->frame_count);
}

static void
list_frames(FrameAggregator *self, const WindowBatch *batch)
{
	self->frame_count = 0;
	for (int i = 0; i < batch->count; i++)
	{
		if (i == 0 || memcmp(batch->frames[i], batch->frames[i - 1],
							 batch->part_count * sizeof(RowRange)) != 0)
			self->firsts[self->frame_count++] = (uint16_t) i;
		self->frame_of[i] = (uint16_t) (self->frame_count - 1);
	}
}

const Vector *
frame_aggregator_run(FrameAggregator *self, const WindowBatch *batch)
{
	self->rows = batch->rows;
	arena_reset(self->batch_arena);
	list_frames(self, batch);

	const Vector *by_frame = aggregation_is_serial(self->source.aggregation)
								 ? finish_serial_frames(self, batch)
								 : finish_combined_frames(self, batch);

	if (self->frame_count == batch->count)
		return by_frame;
	for (int i = 0; i < self->source.aggregation->call_count; i++)
		self->results[i] =
			vector_gather(&by_frame[i], self->frame_of, batch->count, &self->buffers[i]);
	return self->results;
}
