#include "exec/join.h"

#include "exec/evaluate.h"
#include "exec/join_spill.h"

typedef struct Join
{
	Operator op;
	JoinSpec spec;
	JoinTable *table;
	JoinSpill *spill; /* or NULL */
	char *null_row;
	bool reads_build_rows;
	atomic_int probing; /* lanes */
	atomic_bool tail_taken;

	/* An error in the build side only counts if there is a row to join it with. */
	bool build_failed;
	Failure failure;
} Join;

typedef enum Match
{
	MATCH_NONE,
	MATCH_FOUND,
	MATCH_UNKNOWN
} Match;

typedef enum Phase
{
	PHASE_LOAD, /* the next part of a spilled table */
	PHASE_FETCH,
	PHASE_PAIR,
	PHASE_TAIL,
	PHASE_END
} Phase;

typedef struct JoinCursor
{
	Cursor cursor;
	Join *join;
	JoinTable *table;
	JoinPass *pass;
	uint8_t *earlier_matches; /* of the probe rows, with other parts of the table */
	Phase phase;
	ProgramState *key_program;
	ProgramState *residual;
	VectorBuffer *buffers;
	VectorBuffer *key_buffers;
	VectorBuffer *residual_buffers;
	Vector *residual_inputs;

	const Batch *probe;
	Vector *keys;
	uint8_t matches[BATCH_CAPACITY];

	/* A pass takes up to `quota` rows of each chain, and moves unfinished chains to the front. */
	Candidates candidates;
	int position;
	int kept;
	int quota;

	int pair_count;
	uint16_t pair_probes[SELECTION_CAPACITY];
	char *pair_rows[BATCH_CAPACITY];
} JoinCursor;

static bool
stops_at_first_match(JoinKind kind)
{
	return kind == SEMI_JOIN || kind == ANTI_JOIN || kind == MARK_JOIN;
}

static bool
delivers_only_build_rows(JoinKind kind)
{
	return kind == RIGHT_SEMI_JOIN || kind == RIGHT_ANTI_JOIN;
}

static bool
marks_build_rows(JoinKind kind)
{
	return kind == RIGHT_JOIN || kind == FULL_JOIN || delivers_only_build_rows(kind);
}

static bool
keeps_unmatched_probes(JoinKind kind)
{
	return kind == LEFT_JOIN || kind == FULL_JOIN || kind == ANTI_JOIN || kind == MARK_JOIN;
}

static bool
is_marked(const JoinTable *table, const char *row)
{
	return __atomic_load_n(row + table->mark_offset, __ATOMIC_RELAXED);
}

/* Whether the bitmap of dense keys answers all that the join asks. */
static bool
membership_is_enough(const Join *join)
{
	return join->spec.residual == NULL &&
		   (stops_at_first_match(join->spec.kind) ||
			(join->spec.kind == INNER_JOIN && join->table->unique && !join->reads_build_rows));
}

static void
open_state(JoinCursor *self, Join *join, Lane *lane)
{
	const JoinSpec *spec = &join->spec;
	Arena *arena = &lane->arena;

	self->join = join;
	self->table = join->table;
	self->key_program = lane_start_program(lane, spec->probe_keys);
	self->keys = arena_new(arena, Vector, spec->build.key_count);
	self->key_buffers = vector_buffers(spec->build.shape, arena);
	self->buffers = vector_buffers(join->op.shape, arena);
	if (spec->residual == NULL)
		return;
	self->residual = lane_start_program(lane, spec->residual);
	self->residual_inputs = arena_new(arena, Vector, spec->residual_shape.width);
	self->residual_buffers = vector_buffers(spec->residual_shape, arena);
}

static void
start_probe(JoinCursor *self, const Batch *probe)
{
	Join *join = self->join;

	if (join->build_failed)
		fail_with(&join->failure);
	const Vector *keys = program_run(self->key_program, probe->columns, probe->count);

	for (int i = 0; i < join->spec.build.key_count; i++)
		self->keys[i] = vector_flatten(&keys[i], probe->count, &self->key_buffers[i]);
	join_table_probe(self->table, self->keys, probe->count, !membership_is_enough(join),
					 &self->candidates);
	if (self->earlier_matches != NULL)
		memcpy(self->matches, self->earlier_matches, probe->count);
	else
		memset(self->matches, MATCH_NONE, probe->count);
	self->probe = probe;
	self->position = self->kept = 0;
	self->quota = stops_at_first_match(join->spec.kind) ? 1 : INT32_MAX;
}

static void
walk_chains(JoinCursor *self)
{
	const JoinTable *table = self->table;
	Candidates *candidates = &self->candidates;
	JoinKind kind = self->join->spec.kind;
	bool skips_matched = stops_at_first_match(kind);
	bool skips_marked = delivers_only_build_rows(kind);
	bool marks_whole_chains = skips_marked && table->lead_is_key && self->residual == NULL;
	int lead_offset = table->lead_offset;
	int limit = table->op.run->batch_rows;
	int count = 0;
	int at = self->position;

	for (; at < candidates->count; at++)
	{
		uint16_t probe = candidates->rows[at];
		uint64_t lead = candidates->leads[probe];
		char *row = candidates->chains[at];
		int end = limit - count > self->quota ? count + self->quota : limit;

		__builtin_prefetch(candidates->chains[(at + 16) % BATCH_CAPACITY]);
		if (skips_matched && self->matches[probe] == MATCH_FOUND)
			continue;
		while (row != NULL && count < end)
		{
			bool same = *(uint64_t *) (row + lead_offset) == lead;
			bool done = skips_marked && is_marked(table, row);

			self->pair_probes[count] = probe;
			self->pair_rows[count] = row;
			count += same && !done;
			row = same && done && marks_whole_chains ? NULL : chain_next(row);
		}
		if (row == NULL)
			continue;
		if (count == limit)
		{
			candidates->chains[at] = row;
			break;
		}
		candidates->rows[self->kept] = probe;
		candidates->chains[self->kept++] = row;
	}
	self->pair_count = count;
	self->position = at;
	if (at < candidates->count)
		return;
	candidates->count = self->kept;
	self->position = self->kept = 0;
	if (self->quota < BATCH_CAPACITY)
		self->quota *= 2;
}

static void
keep_pairs(JoinCursor *self, const uint16_t *picks, int count)
{
	if (count == self->pair_count)
		return;
	for (int i = 0; i < count; i++)
	{
		self->pair_probes[i] = self->pair_probes[picks[i]];
		self->pair_rows[i] = self->pair_rows[picks[i]];
	}
	self->pair_count = count;
}

static void
compare_keys(JoinCursor *self)
{
	const JoinTable *table = self->table;
	uint8_t same[BATCH_CAPACITY];
	uint16_t picks[BATCH_CAPACITY];
	int count = 0;

	memset(same, 1, self->pair_count);
	for (int key = 0; key < table->build.key_count; key++)
		rows_compare(&table->layout, key, &self->keys[key], self->pair_probes, self->pair_rows,
					 self->pair_count, same);
	for (int i = 0; i < self->pair_count; i++)
	{
		picks[count] = (uint16_t) i;
		count += same[i];
	}
	keep_pairs(self, picks, count);
}

static Vector
read_marks(JoinCursor *self, VectorBuffer *buffer)
{
	const JoinSpec *spec = &self->join->spec;
	const JoinTable *table = self->table;
	int64_t *values = buffer_values(buffer);
	uint8_t *nulls = buffer_nulls(buffer);
	bool always_unknown = spec->null_aware_key && table->saw_null_key;
	bool null_is_unknown = spec->null_aware_key && table->saw_keyed_row;

	for (int row = 0; row < self->probe->count; row++)
	{
		values[row] = self->matches[row] == MATCH_FOUND;
		nulls[row] = !values[row] && (self->matches[row] == MATCH_UNKNOWN || always_unknown ||
									  (null_is_unknown && vector_is_null(&self->keys[0], row)));
	}
	return (Vector){.values = values,
					.nulls = spec->null_aware_key || spec->has_test ? nulls : NULL};
}

static Vector
read_nulls(int count, VectorBuffer *buffer)
{
	return (Vector){.values = memset(buffer_values(buffer), 0, count * value_width(buffer->kind)),
					.nulls = memset(buffer_nulls(buffer), 1, count)};
}

static void
read_pairs(JoinCursor *self, const JoinColumn *columns, int width, VectorBuffer *buffers,
		   Vector *result)
{
	int count = self->pair_count;
	bool whole_batch = self->probe != NULL && count == self->probe->count &&
					   memcmp(self->pair_probes, all_rows, count * sizeof(uint16_t)) == 0;

	for (int i = 0; i < width && count > 0; i++)
		if (columns[i].side == FROM_BUILD)
			result[i] =
				join_table_read(self->table, columns[i].index, self->pair_rows, count, &buffers[i]);
		else if (columns[i].side == FROM_MARK)
			result[i] = read_marks(self, &buffers[i]);
		else if (self->probe == NULL)
			result[i] = read_nulls(count, &buffers[i]);
		else if (whole_batch)
			result[i] = self->probe->columns[columns[i].index];
		else
			result[i] = vector_gather(&self->probe->columns[columns[i].index], self->pair_probes,
									  count, &buffers[i]);
}

/* Of the pairs that passed the guard, keeps those whose test is true and notes the NULLs. */
static int
apply_test(JoinCursor *self, const Vector *test, uint16_t *picks, int count)
{
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		uint8_t *match = &self->matches[self->pair_probes[picks[i]]];

		if (vector_is_null(test, picks[i]))
			*match = *match == MATCH_FOUND ? MATCH_FOUND : MATCH_UNKNOWN;
		else if (*(const int64_t *) vector_value(test, VALUE_INT, picks[i]))
			picks[kept++] = picks[i];
	}
	return kept;
}

static void
apply_residual(JoinCursor *self)
{
	const JoinSpec *spec = &self->join->spec;
	uint16_t picks[SELECTION_CAPACITY];

	read_pairs(self, spec->residual_columns, spec->residual_shape.width, self->residual_buffers,
			   self->residual_inputs);
	const Vector *outputs = program_run(self->residual, self->residual_inputs, self->pair_count);
	int count = guard_rows(&outputs[0], self->pair_count, picks);

	keep_pairs(self, picks, spec->has_test ? apply_test(self, &outputs[1], picks, count) : count);
}

/* Finds the next matching pairs of the probe batch, and records them on both sides. */
static void
match_pairs(JoinCursor *self)
{
	const JoinTable *table = self->table;
	JoinKind kind = self->join->spec.kind;
	Candidates *candidates = &self->candidates;
	bool chainless = table->dense != NULL && membership_is_enough(self->join);

	if (chainless || table->unique)
	{
		self->pair_count = candidates->count;
		memcpy(self->pair_probes, candidates->rows, candidates->count * sizeof(uint16_t));
		if (!chainless)
			memcpy(self->pair_rows, candidates->chains, candidates->count * sizeof(char *));
		candidates->count = 0;
	}
	else
		walk_chains(self);
	if (!table->lead_is_key)
		compare_keys(self);
	if (self->residual != NULL && self->pair_count > 0)
		apply_residual(self);

	if (kind == SEMI_JOIN || keeps_unmatched_probes(kind))
		for (int i = 0; i < self->pair_count; i++)
			self->matches[self->pair_probes[i]] = MATCH_FOUND;
	if (marks_build_rows(kind))
		for (int i = 0; i < self->pair_count; i++)
			if (!is_marked(table, self->pair_rows[i]))
				__atomic_store_n(self->pair_rows[i] + table->mark_offset, 1, __ATOMIC_RELAXED);
}

/* The probe rows that are delivered on their own, once all their pairs are known. */
static void
list_lone_probes(JoinCursor *self)
{
	JoinKind kind = self->join->spec.kind;
	int count = 0;

	if (self->pass != NULL && join_pass_has_more_parts(self->pass))
	{
		memcpy(self->earlier_matches, self->matches, self->probe->count);
		return;
	}
	for (int row = 0; row < self->probe->count; row++)
	{
		self->pair_probes[count] = (uint16_t) row;
		count += kind == MARK_JOIN || (self->matches[row] == MATCH_FOUND) == (kind == SEMI_JOIN);
	}
	for (int i = 0; i < count && self->join->reads_build_rows; i++)
		self->pair_rows[i] = self->join->null_row;
	self->pair_count = count;
}

static bool
list_lone_build_rows(JoinCursor *self)
{
	JoinTable *table = self->table;
	RowBlock *block = row_block_claim(&table->unclaimed);
	bool wanted = self->join->spec.kind == RIGHT_SEMI_JOIN;

	if (block == NULL)
		return false;
	int count = row_block_rows(block, &table->layout, self->pair_rows);

	self->probe = NULL;
	self->pair_count = 0;
	for (int i = 0; i < count; i++)
	{
		self->pair_rows[self->pair_count] = self->pair_rows[i];
		self->pair_count += is_marked(table, self->pair_rows[i]) == wanted;
	}
	return true;
}

/* The last lane to finish probing a table delivers the build rows that nothing matched. */
static Phase
phase_after_probing(const JoinCursor *self)
{
	Join *join = self->join;
	bool has_tail = marks_build_rows(join->spec.kind);

	if (self->pass != NULL)
		return has_tail ? PHASE_TAIL : PHASE_LOAD;
	return has_tail && --join->probing == 0 && !atomic_exchange(&join->tail_taken, true)
			   ? PHASE_TAIL
			   : PHASE_END;
}

static void
fetch_probe(JoinCursor *self)
{
	const Batch *probe = self->pass != NULL
							 ? join_pass_next_probe(self->pass, &self->earlier_matches)
							 : cursor_next(self->cursor.input);

	if (probe == NULL)
		self->phase = phase_after_probing(self);
	else if (probe->count > 0)
	{
		start_probe(self, probe);
		self->phase = PHASE_PAIR;
	}
}

static void
pair_probe(JoinCursor *self)
{
	JoinKind kind = self->join->spec.kind;
	bool has_lone_probes = kind == SEMI_JOIN || keeps_unmatched_probes(kind);

	if (self->candidates.count > 0)
		match_pairs(self);
	if (stops_at_first_match(kind) || delivers_only_build_rows(kind))
		self->pair_count = 0;
	if (self->candidates.count > 0 || (has_lone_probes && self->pair_count > 0))
		return;
	if (has_lone_probes)
		list_lone_probes(self);
	self->phase = PHASE_FETCH;
}

static const Batch *
join_next(Cursor *cursor)
{
	JoinCursor *self = (JoinCursor *) cursor;

	self->pair_count = 0;
	if (self->phase == PHASE_LOAD)
	{
		self->table = join_pass_next_table(self->pass);
		self->phase = self->table != NULL ? PHASE_FETCH : PHASE_END;
	}
	if (self->phase == PHASE_FETCH)
		fetch_probe(self);
	if (self->phase == PHASE_PAIR)
		pair_probe(self);
	if (self->phase == PHASE_TAIL && !list_lone_build_rows(self))
		self->phase = self->pass != NULL ? PHASE_LOAD : PHASE_END;
	if (self->phase == PHASE_END)
		return NULL;
	read_pairs(self, self->join->spec.columns, cursor->op->shape.width, self->buffers,
			   cursor->batch.columns);
	cursor->batch.count = self->pair_count;
	return &cursor->batch;
}

static void
join_open(Cursor *cursor)
{
	JoinCursor *self = (JoinCursor *) cursor;
	Join *join = (Join *) cursor->op;

	open_state(self, join, cursor->lane);
	join->probing++;
	if (join->spill != NULL)
		self->pass = join_pass_create(join->spill, cursor->lane);
	else
		self->phase = cursor->input != NULL ? PHASE_FETCH : PHASE_TAIL;
}

static void *
open_marking(Operator *owner, Lane *lane)
{
	JoinCursor *self = arena_new(&lane->arena, JoinCursor, 1);

	open_state(self, (Join *) owner, lane);
	return self;
}

static void
mark_matches(void *state, const Batch *batch)
{
	JoinCursor *self = state;

	for (start_probe(self, batch); self->candidates.count > 0; crew_checkpoint())
		match_pairs(self);
}

static void
build_table(void *argument)
{
	Join *join = argument;

	join_table_build(join->table, !membership_is_enough(join));
}

static void
join_prepare(Operator *op)
{
	Join *join = (Join *) op;
	JoinTable *table = join->table;
	JoinKind kind = join->spec.kind;

	join->build_failed = !attempt(build_table, join, &join->failure);
	if (join->build_failed && (marks_build_rows(kind) || !failure_is_about_data(&join->failure)))
		fail_with(&join->failure);
	bool probes = table->saw_keyed_row || keeps_unmatched_probes(kind) || join->build_failed;

	if (kind == LEFT_JOIN || kind == FULL_JOIN)
		join->null_row = row_of_nulls(&table->layout, &op->arenas[0]);
	row_store_splice(&table->rows, &table->null_keyed_rows);
	table->unclaimed = table->rows.first;

	if (table->is_spilled && !join->build_failed)
	{
		join->spill = join_spill_create(table, join->spec.probe, join->spec.probe_keys);
		op->lanes = op->run->threads;
	}
	else if (probes && !delivers_only_build_rows(kind))
	{
		op->input = join->spec.probe;
		operator_prepare_input(op);
	}
	else if (probes)
	{
		operator_drain(join->spec.probe, (Sink){op, open_marking, .consume = mark_matches});
		op->lanes = run_lanes(op->run, table->rows.count / BATCH_CAPACITY);
	}
}

static void
join_finish(Operator *op)
{
	join_table_finish(((Join *) op)->table);
}

static const OperatorMethods join_methods = {
	.prepare = join_prepare,
	.cursor_size = sizeof(JoinCursor),
	.open = join_open,
	.next = join_next,
	.finish = join_finish,
};

Operator *
join_create(OperatorBase base, JoinSpec spec)
{
	Join *join = operator_create(base, &join_methods, sizeof(Join));

	join->spec = spec;
	join->table = join_table_create(base, spec.build, marks_build_rows(spec.kind));
	for (int i = 0; i < base.shape.width; i++)
		join->reads_build_rows |= spec.columns[i].side == FROM_BUILD;
	return &join->op;
}

bool
join_key_is_unique(const Operator *op)
{
	return ((const Join *) op)->table->unique;
}
