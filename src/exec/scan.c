#include "exec/scan.h"

#include <pthread.h>

/* A join's filter that keeps more than this is only tried on every so many morsels. */
#define USELESS_PASS_RATE 0.85
#define RETRY_INTERVAL 8

#define FADING 0.75
#define SAMPLE_ROWS 1024

/* The backend's thread makes morsels ready ahead of the lanes, and takes them back afterwards. */
typedef struct Scan
{
	Operator op;
	ScanSpec spec;
	uint64_t morsel_count;
	Morsel *taken[MAX_LANES];

	pthread_mutex_t mutex;
	Morsel *first_ready;
	Morsel *last_ready;
	atomic_int ready_count;
	Morsel *used;
	atomic_bool exhausted;
} Scan;

typedef struct ScanCursor
{
	Cursor cursor;
	MorselReader reader;
	FilterState *filters; /* the most effective first */
	unsigned morsels_seen;
	const Batch *result;

	uint64_t *mask; /* the rows that are left to deliver */
	int word;
	int word_count;
	uint32_t row_count;
} ScanCursor;

static void
free_morsel(Morsel *morsel)
{
	Arena arena = morsel->arena;

	arena_release(&arena);
}

static void
release_morsels(Scan *scan, Morsel *list)
{
	MorselSource *source = scan->spec.source;

	for (Morsel *morsel = list; morsel != NULL; morsel = list)
	{
		list = morsel->next;
		if (source->release != NULL)
			source->release(source, morsel);
		free_morsel(morsel);
	}
}

typedef struct Consultation
{
	Scan *scan;
	Morsel *morsel;
	bool allows;
} Consultation;

static void
consult_zones(void *argument)
{
	Consultation *it = argument;
	Scan *scan = it->scan;

	for (int i = 0; i < scan->spec.zone_test_count && it->allows; i++)
		it->allows =
			zone_test_allows(&scan->spec.zone_tests[i], scan->spec.source_shape, it->morsel);
	for (int i = 0; i < scan->spec.filter_count && it->allows; i++)
		it->allows =
			scan_filter_consult_zone(&scan->spec.filters[i], scan->spec.source_shape, it->morsel,
									 &scan->op.arenas[0], &it->morsel->ranges[i]);
}

/* A filter that reads a subquery which has failed is left to fail on a row, if one reaches it. */
static bool
zones_allow(void *scan, Morsel *morsel)
{
	Consultation consultation = {scan, morsel, true};
	Failure failure;

	if (!attempt(consult_zones, &consultation, &failure) && !failure_is_about_data(&failure))
		fail_with(&failure);
	return consultation.allows;
}

static Morsel *
produce_morsel(Scan *scan)
{
	MorselSource *source = scan->spec.source;

	for (;;)
	{
		Arena arena = {.pool = scan->op.run->pool};
		Morsel *morsel = arena_new(&arena, Morsel, 1);

		morsel->columns = arena_new(&arena, MorselColumn, scan->spec.source_shape.width);
		morsel->ranges = arena_new(&arena, PassingRange, scan->spec.filter_count);
		morsel->number = scan->morsel_count++;
		morsel->arena = arena;
		if (!source->next(source, morsel))
		{
			free_morsel(morsel);
			return NULL;
		}
		if (zones_allow(scan, morsel))
		{
			if (source->load != NULL)
				source->load(source, morsel);
			scan->spec.stats->groups_read++;
			return morsel;
		}
		scan->spec.stats->groups_skipped++;
		scan->spec.stats->rows_skipped += morsel->row_count;
		free_morsel(morsel);
	}
}

static void
refill(void *argument)
{
	Scan *scan = argument;
	int wanted = 2 * scan->op.lanes - 1 + scan->spec.source->spare_morsels;

	pthread_mutex_lock(&scan->mutex);
	Morsel *used = scan->used;
	scan->used = NULL;
	pthread_mutex_unlock(&scan->mutex);
	release_morsels(scan, used);

	/* Counted beforehand, or fast lanes would keep the backend from ever returning. */
	for (int missing = wanted - scan->ready_count; missing > 0 && !scan->exhausted; missing--)
	{
		Morsel *morsel = produce_morsel(scan);

		pthread_mutex_lock(&scan->mutex);
		if (morsel == NULL)
			scan->exhausted = true;
		else
		{
			*(scan->first_ready == NULL ? &scan->first_ready : &scan->last_ready->next) = morsel;
			scan->last_ready = morsel;
			scan->ready_count++;
		}
		pthread_mutex_unlock(&scan->mutex);
	}
}

/* Hands the lane's last morsel back and takes the next one, if there is any. */
static Morsel *
exchange_morsel(Scan *scan, int lane)
{
	for (;;)
	{
		pthread_mutex_lock(&scan->mutex);
		if (scan->taken[lane] != NULL)
		{
			scan->taken[lane]->next = scan->used;
			scan->used = scan->taken[lane];
		}
		Morsel *morsel = scan->taken[lane] = scan->first_ready;
		bool exhausted = scan->exhausted;

		if (morsel != NULL)
		{
			scan->first_ready = morsel->next;
			scan->ready_count--;
			morsel->next = NULL;
		}
		pthread_mutex_unlock(&scan->mutex);

		if (morsel != NULL ? lane == 0 && scan->op.lanes > 1 : !exhausted)
			on_backend(refill, scan);
		if (morsel != NULL || exhausted)
			return morsel;
	}
}

static void
scan_prepare(Operator *op)
{
	op->lanes = run_lanes(op->run, (uint64_t) ((Scan *) op)->spec.source->expected_morsels);
}

static void
scan_open(Cursor *cursor)
{
	ScanCursor *self = (ScanCursor *) cursor;
	const ScanSpec *spec = &((Scan *) cursor->op)->spec;
	Arena *arena = &cursor->lane->arena;

	self->reader = morsel_reader(spec->source_shape, cursor->lane);
	self->mask = arena_new(arena, uint64_t, CHUNK_MASK_WORDS);
	self->filters = arena_new(arena, FilterState, spec->filter_count);
	for (int i = 0; i < spec->filter_count; i++)
		self->filters[i] = filter_state(&spec->filters[i], i, cursor->lane);
}

/* Moves to the next morsel, with the mask set to its visible rows. */
static bool
enter_morsel(ScanCursor *self)
{
	Scan *scan = (Scan *) self->cursor.op;
	Morsel *morsel = scan->taken[self->cursor.lane->number];

	if (morsel == NULL || !morsel->has_more)
		morsel = exchange_morsel(scan, self->cursor.lane->number);
	if (morsel == NULL)
		return false;
	if (scan->spec.source->unpack != NULL)
		scan->spec.source->unpack(scan->spec.source, morsel);
	self->cursor.lane->morsel = morsel->number;
	morsel_reader_move(&self->reader, morsel);
	self->word = 0;
	self->word_count = (int) (morsel->row_count + 63) / 64;

	if (morsel->wanted != NULL)
		memcpy(self->mask, morsel->wanted, self->word_count * sizeof(uint64_t));
	else if (self->word_count > 0)
	{
		memset(self->mask, 0xFF, self->word_count * sizeof(uint64_t));
		self->mask[self->word_count - 1] >>= -morsel->row_count % 64;
	}
	return true;
}

static uint32_t
rows_left(const ScanCursor *self)
{
	return selection()->count_bits(self->mask, self->word_count);
}

/* Time spent for each row removed. */
static double
filter_rank(const FilterState *state)
{
	return state->nanoseconds / (state->rows_in - state->rows_out + 1);
}

static void
order_filters(FilterState *filters, int count)
{
	for (int i = 1; i < count; i++)
		for (int j = i; j > 0 && filter_rank(&filters[j]) < filter_rank(&filters[j - 1]); j--)
		{
			FilterState moved = filters[j];

			filters[j] = filters[j - 1];
			filters[j - 1] = moved;
		}
}

static bool
worth_applying(const ScanCursor *self, const FilterState *state)
{
	if (self->reader.morsel->ranges[state->index].rows == PASSING_ALL ||
		!scan_filter_applies(state->filter, self->reader.morsel))
		return false;
	return state->filter->keys == NULL || self->morsels_seen % RETRY_INTERVAL == 0 ||
		   state->rows_out <= USELESS_PASS_RATE * state->rows_in;
}

static void
apply_filters(ScanCursor *self)
{
	const ScanSpec *spec = &((Scan *) self->cursor.op)->spec;
	uint32_t rows = rows_left(self);

	spec->stats->rows_read += rows;
	for (int i = 0; i < spec->filter_count && rows > 0; i++)
	{
		FilterState *state = &self->filters[i];
		uint32_t before = rows;

		if (!worth_applying(self, state))
			continue;
		uint64_t start = clock_nanoseconds();
		if (!filter_encoded(state, &self->reader, rows, self->mask))
			filter_decoded(state, &self->reader, self->mask);
		rows = rows_left(self);

		*state->filter->removed += before - rows;
		state->rows_in = FADING * state->rows_in + before;
		state->rows_out = FADING * state->rows_out + rows;
		state->nanoseconds = FADING * state->nanoseconds + (double) (clock_nanoseconds() - start);
	}
	self->row_count = self->reader.rows_wanted = rows;
	self->morsels_seen++;
	order_filters(self->filters, spec->filter_count);
}

/* If every row counts, the zone maps can stand for the morsel, as a batch of two rows. */
static bool
read_extremes(ScanCursor *self)
{
	const Morsel *morsel = self->reader.morsel;
	Shape shape = self->cursor.op->shape;

	for (int i = 0; i < shape.width; i++)
	{
		const MorselColumn *column = &morsel->columns[i];

		if (self->row_count < morsel->row_count || column->form != COLUMN_ENCODED ||
			!column->has_range || shape.kinds[i] != VALUE_INT ||
			column->null_count == morsel->row_count)
			return false;
		int64_t *values = buffer_values(&self->reader.buffers[i]);

		values[0] = column->min;
		values[1] = column->max;
		self->cursor.batch.columns[i] = (Vector){.values = values};
	}
	self->cursor.batch.count = 2;
	self->row_count = 0;
	return true;
}

static void
read_rows(ScanCursor *self)
{
	Operator *op = self->cursor.op;
	Batch *batch = &self->cursor.batch;
	uint16_t rows[SELECTION_CAPACITY];

	arena_reset(self->reader.batch_arena);
	batch->count = run_batch_size(op->run, self->row_count);
	if (op->shape.width > 0 && batch->count > 0)
		batch->count =
			selection()->take_rows(self->mask, &self->word, self->word_count, batch->count, rows);
	for (int i = 0; i < op->shape.width && batch->count > 0; i++)
		batch->columns[i] = morsel_read(&self->reader, i, rows, batch->count);
	self->row_count -= batch->count;
}

static void
read_batch(void *argument)
{
	ScanCursor *self = argument;
	const ScanSpec *spec = &((Scan *) self->cursor.op)->spec;

	self->result = &self->cursor.batch;
	if (self->row_count == 0)
	{
		if (!enter_morsel(self))
		{
			self->result = NULL;
			return;
		}
		apply_filters(self);
		if (spec->wants_extremes && read_extremes(self))
			return;
		spec->stats->rows_decoded += self->row_count;
	}
	read_rows(self);
}

/* Runs `action`, and says where the damage is if it meets any. */
static void
read_morsels(ScanCursor *self, Action action, void *argument)
{
	Failure failure;

	if (attempt(action, argument, &failure))
		return;
	if (strcmp(failure.sqlstate, SQLSTATE_DATA_CORRUPTED) == 0)
		fail(SQLSTATE_DATA_CORRUPTED, "table \"%s\" is damaged in the chunk at block %u: %s",
			 ((Scan *) self->cursor.op)->spec.source->name, self->reader.last_block,
			 failure.message);
	fail_with(&failure);
}

static const Batch *
scan_next(Cursor *cursor)
{
	ScanCursor *self = (ScanCursor *) cursor;

	read_morsels(self, read_batch, self);
	return self->result;
}

static void
scan_finish(Operator *op)
{
	Scan *scan = (Scan *) op;

	for (int lane = 0; lane < op->lanes; lane++)
		release_morsels(scan, scan->taken[lane]);
	release_morsels(scan, scan->first_ready);
	release_morsels(scan, scan->used);
}

static const OperatorMethods scan_methods = {
	.prepare = scan_prepare,
	.cursor_size = sizeof(ScanCursor),
	.open = scan_open,
	.next = scan_next,
	.finish = scan_finish,
};

Operator *
scan_create(OperatorBase base, ScanSpec spec)
{
	Scan *scan = operator_create(base, &scan_methods, sizeof(Scan));

	scan->spec = spec;
	spec.source->may_pass = zones_allow;
	spec.source->scan = scan;
	pthread_mutex_init(&scan->mutex, NULL);
	return &scan->op;
}

bool
scan_is_clustered(Operator *op, int column)
{
	MorselSource *source = ((Scan *) op)->spec.source;

	return source->is_clustered != NULL && source->is_clustered(source, column);
}

KeyRange
scan_range(const Operator *op, const Lane *lane, int column)
{
	const MorselColumn *zone = &((const Scan *) op)->taken[lane->number]->columns[column];

	return zone->has_range ? (KeyRange){zone->min, zone->max} : (KeyRange){0, 0};
}

typedef struct Sample
{
	ScanCursor *cursor;
	double rows;
	double passed;
} Sample;

/* Keeps about SAMPLE_ROWS rows, and returns how many rows each of them stands for. */
static double
thin_out(ScanCursor *self)
{
	uint32_t before = rows_left(self);
	uint32_t stride = before / SAMPLE_ROWS | 1;

	for (uint32_t word = 0, row = 0; word < (uint32_t) self->word_count; word++)
	{
		uint64_t kept = 0;

		for (; row / 64 == word; row += stride)
			kept |= UINT64_C(1) << row % 64;
		self->mask[word] &= kept;
	}
	uint32_t after = rows_left(self);
	return after > 0 ? (double) before / after : 1;
}

static void
take_sample(void *argument)
{
	Sample *sample = argument;
	ScanCursor *self = sample->cursor;
	int filter_count = ((Scan *) self->cursor.op)->spec.filter_count;

	while (enter_morsel(self))
	{
		uint32_t rows = rows_left(self);
		double weight = 1;

		for (int i = 0; i < filter_count; i++)
			if (worth_applying(self, &self->filters[i]) &&
				!filter_encoded(&self->filters[i], &self->reader, rows, self->mask))
			{
				weight *= thin_out(self);
				filter_decoded(&self->filters[i], &self->reader, self->mask);
			}
		sample->rows += rows;
		sample->passed += weight * (rows_left(self) + (weight > 1 ? 0.5 : 0));
	}
}

double
scan_selectivity(Operator *op)
{
	Lane lane = lane_start(op->run, 0);
	Sample sample = {.cursor = (ScanCursor *) operator_open(op, &lane)};

	read_morsels(sample.cursor, take_sample, &sample);
	lane_end(&lane);
	operator_finish(op);
	sample.rows += (double) ((Scan *) op)->spec.stats->rows_skipped;
	return sample.rows > 0 ? sample.passed / sample.rows : -1;
}
