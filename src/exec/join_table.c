#include "exec/join_table.h"

#include "exec/dense_ranks.h"
#include "exec/row_dictionary.h"
#include "runtime/prefault.h"

#define POINTER_BITS 48
#define POINTER_MASK ((UINT64_C(1) << POINTER_BITS) - 1)
#define ROWS_PER_LANE 8192

/* Encoding a string costs about as much as it saves on this many reads. */
#define READS_PER_ENCODING 4

/* What the directory and the filters take for each row, at most. */
#define INDEX_BYTES 24
#define FILTER_BYTES 8

typedef struct BuildLane
{
	JoinTable *table;
	Arena *arena;
	ProgramState *program;
	RowStore rows;
	RowStore null_keyed_rows;
	int64_t *mins; /* per key */
	int64_t *maxes;
} BuildLane;

void
join_table_hash(const JoinTable *table, const Vector *keys, int count, uint64_t *hashes)
{
	Shape shape = {table->build.key_count, table->build.shape.kinds};

	hash_keys(shape, keys, all_rows, count, table->op.run->hash_mask, hashes);
}

static uint64_t
chain_tag(uint64_t hash)
{
	return UINT64_C(1) << (POINTER_BITS + hash % 16);
}

int
join_table_keyed_rows(const JoinTable *table, const Vector *keys, int count, uint16_t *rows)
{
	memcpy(rows, all_rows, count * sizeof(uint16_t));
	for (int key = 0; key < table->build.key_count; key++)
	{
		const uint8_t *nulls = keys[key].nulls;
		int kept = 0;

		if (nulls == NULL || table->build.keys[key].nulls_match)
			continue;
		for (int i = 0; i < count; i++)
		{
			rows[kept] = rows[i];
			kept += !nulls[rows[i]];
		}
		count = kept;
	}
	return count;
}

static void *
open_lane(Operator *owner, Lane *lane)
{
	JoinTable *table = (JoinTable *) owner;
	BuildLane *self = &table->lanes[lane->number];

	self->table = table;
	self->arena = &table->row_arenas[lane->number];
	self->program = lane_start_program(lane, table->build.program);
	self->mins = arena_new(&owner->arenas[lane->number], int64_t, table->build.key_count);
	self->maxes = arena_new(&owner->arenas[lane->number], int64_t, table->build.key_count);
	for (int key = 0; key < table->build.key_count; key++)
	{
		self->mins[key] = INT64_MAX;
		self->maxes[key] = INT64_MIN;
	}
	return self;
}

static void
store_null_keyed(BuildLane *self, const Vector *columns, int count, const uint16_t *keyed,
				 int keyed_count)
{
	uint16_t picks[BATCH_CAPACITY];
	char *rows[BATCH_CAPACITY];
	int picked = 0;

	for (int row = 0, next = 0; row < count; row++)
		if (next < keyed_count && keyed[next] == row)
			next++;
		else
			picks[picked++] = (uint16_t) row;
	row_store_append(&self->null_keyed_rows, &self->table->layout, columns, picks, picked, rows,
					 self->arena);
}

static void
read_words(char *const *rows, int count, int offset, int64_t *words)
{
	for (int i = 0; i < count; i++)
		words[i] = *(int64_t *) (rows[i] + offset);
}

static void
spill_lane(void *argument, int lane)
{
	JoinTable *table = argument;
	BuildLane *self = &table->lanes[lane];

	spill_partitioned(table->file, table->partitions, table->partition_count, &table->layout,
					  table->lead_offset, &self->rows);
	spill_partitioned(table->file, &table->partitions[table->partition_count], 1, &table->layout,
					  table->lead_offset, &self->null_keyed_rows);
	self->rows = self->null_keyed_rows = (RowStore){0};
	arena_release(self->arena);
}

static void
spill_if_due(BuildLane *self)
{
	JoinTable *table = self->table;
	const Run *run = table->op.run;

	if (!table->is_spilled && spill_is_due(run, table->build.input->lanes, self->arena->held,
										   self->rows.count * INDEX_BYTES))
		table->is_spilled = true;
	if (table->is_spilled && self->arena->held > spill_buffer_size(run))
		spill_lane(table, (int) (self - table->lanes));
}

static void
add_batch(void *state, const Batch *batch)
{
	BuildLane *self = state;
	JoinTable *table = self->table;
	const Vector *columns = program_run(self->program, batch->columns, batch->count);
	uint16_t picks[BATCH_CAPACITY];
	char *rows[BATCH_CAPACITY];
	int64_t words[BATCH_CAPACITY];
	int count = join_table_keyed_rows(table, columns, batch->count, picks);

	if (count < batch->count)
	{
		table->saw_null_key = true;
		if (table->keeps_null_keys)
			store_null_keyed(self, columns, batch->count, picks, count);
	}
	if (count > 0 && !table->saw_keyed_row)
		table->saw_keyed_row = true;
	row_store_append(&self->rows, &table->layout, columns, picks, count, rows, self->arena);
	if (!table->lead_is_key)
	{
		join_table_hash(table, columns, batch->count, (uint64_t *) words);
		for (int i = 0; i < count; i++)
			*(int64_t *) (rows[i] + table->lead_offset) = words[picks[i]];
	}
	for (int key = 0; key < table->build.key_count; key++)
		if (table->build.keys[key].filter != NULL)
		{
			read_words(rows, count, table->layout.offsets[key], words);
			selection()->word_range(words, count, &self->mins[key], &self->maxes[key]);
		}
	spill_if_due(self);
}

static void
start_filter(JoinTable *table, int key, uint64_t row_count, double probe_rows)
{
	int64_t min = INT64_MAX;
	int64_t max = INT64_MIN;

	for (int i = 0; i < table->build.input->lanes; i++)
	{
		min = table->lanes[i].mins[key] < min ? table->lanes[i].mins[key] : min;
		max = table->lanes[i].maxes[key] > max ? table->lanes[i].maxes[key] : max;
	}
	if (row_count == 0)
		min = max = 0;
	runtime_filter_start(table->build.keys[key].filter, min, max, row_count, probe_rows,
						 table->op.run->threads, &table->op.arenas[0]);
	table->build.keys[key].filter->ready = true;
}

/* False if no key has a filter. */
static bool
start_filters(JoinTable *table, uint64_t row_count, double probe_rows)
{
	bool has_filters = false;

	for (int key = 0; key < table->build.key_count; key++)
		if (table->build.keys[key].filter != NULL)
		{
			start_filter(table, key, row_count, probe_rows);
			has_filters = true;
		}
	return has_filters;
}

static void
add_to_filters(const JoinTable *table, const RowBlock *block)
{
	char *rows[BATCH_CAPACITY];
	int64_t words[BATCH_CAPACITY];
	int count = row_block_rows(block, &table->layout, rows);

	for (int key = 0; key < table->build.key_count; key++)
		if (table->build.keys[key].filter != NULL)
		{
			read_words(rows, count, table->layout.offsets[key], words);
			runtime_filter_add(table->build.keys[key].filter, words, count);
		}
}

static void
fill_filters(void *argument, int lane)
{
	JoinTable *table = argument;

	for (RowBlock *block; (block = row_block_claim(&table->unclaimed)); crew_checkpoint())
		add_to_filters(table, block);
}

static void
fill_filters_from_file(void *argument, int lane)
{
	JoinTable *table = argument;
	Arena *arena = &table->row_arenas[lane];

	for (int i = 0; i < table->partition_count; i++)
		for (const SpillChunk *chunk = table->partitions[i].first; chunk != NULL;
			 chunk = chunk->next, crew_checkpoint())
		{
			add_to_filters(table, spill_read(table->file, chunk, &table->layout, arena));
			arena_reset(arena);
		}
}

/* The filters of a spilled table keep probe rows out of the file, if there is room for them. */
static void
finish_spilling(JoinTable *table)
{
	const Run *run = table->op.run;
	uint64_t row_count = 0;

	operator_run_job(&table->op, table->build.input->lanes, spill_lane);
	for (int i = 0; i < table->partition_count; i++)
		row_count += table->partitions[i].row_count;
	if (row_count * FILTER_BYTES * table->build.key_count < spill_load_size(run) * run->threads &&
		start_filters(table, row_count, 0))
		operator_run_job(&table->op, 1, fill_filters_from_file);
}

static void
link_row(uintptr_t *slot, char *row, uint64_t tag)
{
	uintptr_t head = __atomic_load_n(slot, __ATOMIC_RELAXED);

	do
		*(uintptr_t *) row = head & POINTER_MASK;
	while (!__atomic_compare_exchange_n(slot, &head, (uintptr_t) row | (head & ~POINTER_MASK) | tag,
										true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
}

static void
link_dense(JoinTable *table, char **rows, const int64_t *keys, int count)
{
	uint32_t ranks[BATCH_CAPACITY];

	selection()->member_ranks(table->dense, keys, all_rows, count, ranks);
	for (int i = 0; i < count; i++)
		if (table->unique)
			table->directory[ranks[i]] = (uintptr_t) rows[i];
		else
			link_row(&table->directory[ranks[i]], rows[i], 0);
}

static void
link_hashed(JoinTable *table, char **rows, const int64_t *leads, int count)
{
	uint64_t hashed_keys[BATCH_CAPACITY];
	const uint64_t *hashes = table->lead_is_key ? hashed_keys : (const uint64_t *) leads;

	if (table->lead_is_key)
		join_table_hash(table, &(Vector){.values = leads}, count, hashed_keys);
	for (int i = 0; i < count; i++)
		__builtin_prefetch(&table->directory[hashes[i] >> table->shift], 1);
	for (int i = 0; i < count; i++)
		link_row(&table->directory[hashes[i] >> table->shift], rows[i], chain_tag(hashes[i]));
}

static void
link_rows(void *argument, int lane)
{
	JoinTable *table = argument;
	char *rows[BATCH_CAPACITY];
	int64_t leads[BATCH_CAPACITY];

	for (RowBlock *block; (block = row_block_claim(&table->unclaimed)); crew_checkpoint())
	{
		int count = row_block_rows(block, &table->layout, rows);

		read_words(rows, count, table->lead_offset, leads);
		(table->dense != NULL ? link_dense : link_hashed)(table, rows, leads, count);
	}
}

static void
for_all_blocks(JoinTable *table, LaneTask task)
{
	table->unclaimed = table->rows.first;
	operator_run_job(&table->op, run_lanes(table->op.run, table->rows.count / ROWS_PER_LANE), task);
}

static void
make_directory(JoinTable *table, int lanes, Arena *arena)
{
	uint64_t slots;

	if (table->dense != NULL)
	{
		slots = dense_set_rank(table->dense, lanes, arena);
		table->unique = slots == table->rows.count;
	}
	else
	{
		table->shift = __builtin_clzll(table->rows.count + table->rows.count / 2 + 256);
		slots = (UINT64_MAX >> table->shift) + 1;
	}
	table->directory = arena_new(arena, uintptr_t, slots);
	prefault(table->directory, slots * sizeof(uintptr_t), lanes);
}

JoinTable *
join_table_of_part(const JoinTable *whole, RowStore rows, Arena *arena)
{
	JoinTable *part = arena_copy(arena, whole, sizeof(JoinTable));

	part->rows = rows;
	part->unclaimed = rows.first;
	make_directory(part, 1, arena);
	link_rows(part, 0);
	part->unclaimed = rows.first;
	return part;
}

void
join_table_finish(JoinTable *table)
{
	for (int lane = 0; lane < table->op.run->threads; lane++)
		arena_release(&table->row_arenas[lane]);
	spill_file_close(table->file);
	operator_finish(&table->op);
}

static void
encode_strings(void *argument, int lane)
{
	JoinTable *table = argument;
	Run *run = table->op.run;

	for (int column;
		 (column = table->build.key_count + table->next_encoded++) < table->build.shape.width;)
		if (table->build.shape.kinds[column] == VALUE_BYTES)
			table->dictionaries[column] = rows_encode(&table->layout, column, &table->rows,
													  ++run->dictionaries, &table->op.arenas[lane]);
}

Vector
join_table_read(const JoinTable *table, int column, char *const *rows, int count,
				VectorBuffer *buffer)
{
	const Vector *dictionary = &table->dictionaries[column];

	return dictionary->values != NULL
			   ? rows_read_codes(&table->layout, column, dictionary, rows, count, buffer)
			   : rows_read(&table->layout, column, rows, count, buffer);
}

void
join_table_build(JoinTable *table, bool chained)
{
	const JoinBuild *build = &table->build;

	table->lanes = arena_new(&table->op.arenas[0], BuildLane, table->op.run->threads);
	table->partitions = arena_new(&table->op.arenas[0], ChunkList, table->partition_count + 1);
	operator_drain(build->input, (Sink){&table->op, open_lane, .consume = add_batch});
	if (table->is_spilled)
	{
		finish_spilling(table);
		return;
	}
	for (int i = 0; i < build->input->lanes; i++)
	{
		row_store_splice(&table->rows, &table->lanes[i].rows);
		row_store_splice(&table->null_keyed_rows, &table->lanes[i].null_keyed_rows);
	}
	bool has_filters = start_filters(table, table->rows.count, build->probe_rows);

	if (has_filters)
		for_all_blocks(table, fill_filters);
	if (table->lead_is_key && has_filters && build->keys[0].filter->set.bits != NULL)
		table->dense = &build->keys[0].filter->set;
	if (table->null_keyed_rows.count == 0 && build->shape.width > build->key_count &&
		READS_PER_ENCODING * (double) table->rows.count < build->output_rows)
		for_all_blocks(table, encode_strings);
	if (!chained && table->dense != NULL)
		return;
	make_directory(table, table->op.run->threads, &table->op.arenas[0]);
	for_all_blocks(table, link_rows);
}

static void
probe_dense(const JoinTable *table, const Vector *key, int count, bool wants_chains,
			Candidates *found)
{
	uint32_t ranks[BATCH_CAPACITY];

	found->count = selection()->member_rows(table->dense, key->values, count, found->rows);
	if (key->nulls != NULL)
	{
		int kept = 0;

		for (int i = 0; i < found->count; i++)
		{
			found->rows[kept] = found->rows[i];
			kept += !key->nulls[found->rows[i]];
		}
		found->count = kept;
	}
	if (!wants_chains)
		return;
	selection()->member_ranks(table->dense, key->values, found->rows, found->count, ranks);
	for (int i = 0; i < found->count; i++)
		found->chains[i] = (char *) table->directory[ranks[i]];
}

static void
probe_hashed(const JoinTable *table, const Vector *keys, int count, Candidates *found)
{
	const uintptr_t *directory = table->directory;
	int shift = table->shift;
	int keyed = join_table_keyed_rows(table, keys, count, found->rows);
	int kept = 0;

	join_table_hash(table, keys, count, found->hashes);
	for (int i = 0; i < keyed; i++)
		found->chains[i] = (char *) directory[found->hashes[found->rows[i]] >> shift];
	for (int i = 0; i < keyed; i++)
	{
		uint16_t row = found->rows[i];
		uintptr_t head = (uintptr_t) found->chains[i];

		found->rows[kept] = row;
		found->chains[kept] = (char *) (head & POINTER_MASK);
		kept += (head & chain_tag(found->hashes[row])) != 0;
	}
	found->count = kept;
}

void
join_table_probe(const JoinTable *table, const Vector *keys, int count, bool wants_chains,
				 Candidates *found)
{
	found->leads = table->lead_is_key ? keys[0].values : found->hashes;
	if (table->dense != NULL)
		probe_dense(table, keys, count, wants_chains, found);
	else
		probe_hashed(table, keys, count, found);
}

JoinTable *
join_table_create(OperatorBase base, JoinBuild build, bool keeps_null_keys)
{
	static const OperatorMethods no_methods = {0};
	JoinTable *table = operator_create(base, &no_methods, sizeof(JoinTable));

	table->build = build;
	table->dictionaries = arena_new(&base.run->arena, Vector, build.shape.width);
	table->file = spill_file_create(&table->op);
	table->partition_count = spill_partition_count(base.run);
	table->row_arenas = run_lane_arenas(base.run);
	table->keeps_null_keys = keeps_null_keys;
	table->lead_is_key =
		build.key_count == 1 && build.shape.kinds[0] == VALUE_INT && !build.keys[0].nulls_match;
	table->mark_offset = table->lead_is_key ? sizeof(char *) : sizeof(char *) + sizeof(uint64_t);
	table->layout = row_layout(build.shape, table->mark_offset + 1, 0, &base.run->arena);
	table->lead_offset = table->lead_is_key ? table->layout.offsets[0] : (int) sizeof(char *);
	return table;
}
