#include "exec/group_table.h"

#include "exec/spill.h"
#include "kernels/hash.h"
#include "runtime/prefault.h"

#define POINTER_MASK ((UINT64_C(1) << 48) - 1)
#define FIRST_SLOTS ((uint64_t) 4 * BATCH_CAPACITY)
#define CACHED_SLOTS ((uint64_t) 1 << 15)
#define PREFETCH_DISTANCE 16

/* The rows of one batch that still look for their group, and those that made one. */
typedef struct Search
{
	const Vector *columns;
	char **rows;
	bool makes_groups;
	int pending_count;
	int made_count;
	uint16_t pending[BATCH_CAPACITY];
	uint16_t made[BATCH_CAPACITY];
	char *made_rows[BATCH_CAPACITY];
} Search;

static bool
slot_may_hold(uintptr_t slot, uint64_t hash)
{
	return ((slot ^ hash) & ~POINTER_MASK) == 0;
}

static uintptr_t
slot_for(const char *row, uint64_t hash)
{
	return (uintptr_t) row | (hash & ~POINTER_MASK);
}

static char *
slot_row(uintptr_t slot)
{
	return (char *) (slot & POINTER_MASK);
}

GroupTable
group_table(const GroupFormat *format, Arena *arena)
{
	size_t direct_bytes = format->direct_size * sizeof(char *);
	char **direct = direct_bytes > 0 ? pool_alloc_zero(arena->pool, direct_bytes) : NULL;

	prefault(direct, direct_bytes, 1);
	return (GroupTable){
		.format = format,
		.arena = arena,
		.partitions = arena_new(arena, RowStore, format->partition_count),
		.direct = direct,
	};
}

void
group_table_close(GroupTable *table)
{
	pool_free(table->arena->pool, table->slots, table->slot_count * sizeof(uintptr_t));
	pool_free(table->arena->pool, table->direct, table->format->direct_size * sizeof(char *));
	table->slots = NULL;
	table->direct = NULL;
}

size_t
group_table_index_size(const GroupTable *table)
{
	return 2 * table->slot_count * sizeof(uintptr_t);
}

void
group_hashes(const GroupFormat *format, const Vector *keys, const uint16_t *rows, int count,
			 uint64_t *hashes)
{
	hash_keys((Shape){format->key_count, format->layout.shape.kinds}, keys, rows, count,
			  format->run->hash_mask, hashes);
}

uint64_t
group_rows_in(const GroupFormat *format, const RowStore *rows, int partition, int partition_count)
{
	uint64_t count = 0;

	for (const RowBlock *block = rows->first; block != NULL; block = block->next, crew_checkpoint())
		for (size_t i = 0; i < (size_t) block->count; i++)
			count += partition_of(group_row_hash(block->rows + i * format->layout.size),
								  partition_count) == partition;
	return count;
}

static void
place_slot(uintptr_t *slots, uint64_t slot_count, uintptr_t slot)
{
	uint64_t at = group_row_hash(slot_row(slot));

	while (slots[at & (slot_count - 1)] != 0)
		at++;
	slots[at & (slot_count - 1)] = slot;
}

static void
grow(GroupTable *table)
{
	uint64_t count = table->slot_count == 0 ? FIRST_SLOTS : 2 * table->slot_count;

	if (count < CACHED_SLOTS && count < 2 * table->format->expected_groups)
		count *= 2;
	uintptr_t *slots = pool_alloc_zero(table->arena->pool, count * sizeof(uintptr_t));

	prefault(slots, count * sizeof(uintptr_t), 1);
	for (uint64_t i = 0; i < table->slot_count; i++)
	{
		__builtin_prefetch(slot_row(table->slots[(i + 32) & (table->slot_count - 1)]));
		if (i % CACHED_SLOTS == 0)
			crew_checkpoint();
		if (table->slots[i] != 0)
			place_slot(slots, count, table->slots[i]);
	}
	pool_free(table->arena->pool, table->slots, table->slot_count * sizeof(uintptr_t));
	table->slots = slots;
	table->slot_count = count;
}

/*
 * Where keys hardly ever come back, because they are unique or arrive sorted, a table that has
 * outgrown the cache starts afresh and leaves the few duplicates to the merge. The estimate of the
 * groups bounds the waste on keys that come back after a long cycle.
 */
static void
make_room(GroupTable *table)
{
	if (table->used + BATCH_CAPACITY <= table->slot_count / 2)
		return;
	if (table->slot_count >= CACHED_SLOTS && table->repeats < table->used / 512 &&
		(double) table->row_count < table->format->expected_groups)
	{
		memset(table->slots, 0, table->slot_count * sizeof(uintptr_t));
		table->used = table->repeats = 0;
		table->has_duplicates = true;
	}
	else
		grow(table);
}

void
group_table_adopt(GroupTable *table, char *row)
{
	make_room(table);
	place_slot(table->slots, table->slot_count, slot_for(row, group_row_hash(row)));
	table->used++;
}

ALWAYS_INLINE char *
make_row(GroupTable *table, Search *search, int row, uint64_t hash)
{
	const GroupFormat *format = table->format;
	RowStore *store = &table->partitions[partition_of(hash, format->partition_count)];
	char *made = row_store_add(store, &format->layout, table->arena);

	*(uint64_t *) made = hash;
	search->made[search->made_count] = (uint16_t) row;
	search->made_rows[search->made_count++] = made;
	return made;
}

static void
write_made_rows(GroupTable *table, Search *search)
{
	const RowLayout *layout = &table->format->layout;

	for (int i = 0; i < layout->shape.width && search->made_count > 0; i++)
		rows_write(layout, i, &search->columns[i], search->made, search->made_rows,
				   search->made_count, table->arena);
	table->row_count += search->made_count;
	search->made_count = 0;
}

static void
find_direct(GroupTable *table, Search *search, int count)
{
	const Vector key = search->columns[0];
	uint64_t low = table->format->direct_low;
	uint64_t size = table->format->direct_size;
	char **direct = table->direct;

	for (int row = 0; row < count; row++)
	{
		uint64_t word = *(const uint64_t *) vector_value(&key, VALUE_INT, row);

		if (word - low >= size || vector_is_null(&key, row))
		{
			search->pending[search->pending_count++] = (uint16_t) row;
			continue;
		}
		if (direct[word - low] == NULL && search->makes_groups)
			direct[word - low] =
				make_row(table, search, row, hash_word(0, word) & table->format->run->hash_mask);
		search->rows[row] = direct[word - low];
	}
	write_made_rows(table, search);
}

/* Takes each pending row to the next slot that is empty or looks like its own. */
static int
probe_slots(GroupTable *table, Search *search, const uint64_t *hashes, uint64_t *places,
			char **found)
{
	uintptr_t *slots = table->slots;
	uint64_t mask = table->slot_count - 1;
	int count = search->pending_count;
	int found_count = 0;

	for (int i = 0; i < count; i++)
	{
		int row = search->pending[i];
		uint64_t at = places[row] & mask;

		if (i + PREFETCH_DISTANCE < count)
			__builtin_prefetch(&slots[places[search->pending[i + PREFETCH_DISTANCE]] & mask]);
		while (slots[at] != 0 && !slot_may_hold(slots[at], hashes[row]))
			at = (at + 1) & mask;
		if (slots[at] == 0 && search->makes_groups)
			slots[at] = slot_for(make_row(table, search, row, hashes[row]), hashes[row]);
		else if (slots[at] != 0)
		{
			places[row] = at + 1;
			search->pending[found_count] = (uint16_t) row;
			found[found_count++] = slot_row(slots[at]);
			__builtin_prefetch(slot_row(slots[at]) + GROUP_HEADER_SIZE);
		}
		search->rows[row] = slot_row(slots[at]);
	}
	table->used += search->made_count;
	table->repeats += found_count;
	return found_count;
}

static void
find_hashed(GroupTable *table, Search *search, int count)
{
	const GroupFormat *format = table->format;
	uint64_t hashes[BATCH_CAPACITY];
	uint64_t places[BATCH_CAPACITY];
	char *found[BATCH_CAPACITY];
	uint8_t same[BATCH_CAPACITY];

	if (search->makes_groups)
		make_room(table);
	group_hashes(format, search->columns, search->pending, search->pending_count, hashes);
	memcpy(places, hashes, count * sizeof(uint64_t));
	while (search->pending_count > 0)
	{
		int found_count = probe_slots(table, search, hashes, places, found);

		write_made_rows(table, search);
		memset(same, 1, found_count);
		for (int key = 0; key < format->key_count; key++)
			rows_compare(&format->layout, key, &search->columns[key], search->pending, found,
						 found_count, same);
		search->pending_count = 0;
		for (int i = 0; i < found_count; i++)
			if (!same[i])
				search->pending[search->pending_count++] = search->pending[i];
	}
}

/* Lists the rows whose key may differ from the one before. */
static void
list_run_heads(const GroupTable *table, Search *search, int count)
{
	const GroupFormat *format = table->format;
	uint8_t changes[BATCH_CAPACITY] = {1};
	int heads = 0;

	for (int key = 0; key < format->key_count; key++)
		if (!selection()->mark_changes(&search->columns[key], format->layout.shape.kinds[key],
									   count, changes))
		{
			memcpy(search->pending, all_rows, count * sizeof(uint16_t));
			search->pending_count = count;
			return;
		}
	for (int row = 0; row < count; row++)
	{
		search->pending[heads] = (uint16_t) row;
		heads += changes[row];
	}
	search->pending_count = heads;
}

void
group_table_find(GroupTable *table, const Vector *columns, int count, char **rows)
{
	Search search;

	search.columns = columns;
	search.rows = rows;
	search.makes_groups = true;
	search.pending_count = search.made_count = 0;
	if (table->direct != NULL)
		find_direct(table, &search, count);
	else
		list_run_heads(table, &search, count);

	bool has_runs = table->direct == NULL && search.pending_count < count;
	if (has_runs)
		memset(rows, 0, count * sizeof(char *));
	if (search.pending_count > 0)
		find_hashed(table, &search, count);
	if (!has_runs)
		return;

	uintptr_t current = 0;
	for (int row = 0; row < count; row++)
	{
		current = (uintptr_t) rows[row] | (current & -(uintptr_t) (rows[row] == NULL));
		rows[row] = (char *) current;
	}
}

void
group_table_look_up(GroupTable *table, const Vector *columns, int count, char **rows)
{
	Search search = {.columns = columns, .rows = rows};

	memset(rows, 0, count * sizeof(char *));
	if (table->direct != NULL)
		find_direct(table, &search, count);
	else
		memcpy(search.pending, all_rows, (search.pending_count = count) * sizeof(uint16_t));
	if (table->slots != NULL)
		find_hashed(table, &search, count);
}

GroupMerger
group_merger(const GroupFormat *format, uint64_t row_count, Arena *arena)
{
	uint64_t slot_count = (UINT64_MAX >> __builtin_clzll(2 * row_count + 1)) + 1;
	uintptr_t *slots = arena_new(arena, uintptr_t, slot_count);

	prefault(slots, slot_count * sizeof(uintptr_t), 1);
	return (GroupMerger){format, slots, slot_count};
}

static bool
same_key(const GroupFormat *format, const char *a, const char *b)
{
	const RowLayout *layout = &format->layout;

	for (int key = 0; key < format->key_count; key++)
	{
		const void *left = row_value(layout, a, key);
		const void *right = row_value(layout, b, key);

		if (row_is_null(layout, a, key) != row_is_null(layout, b, key) ||
			(layout->shape.kinds[key] == VALUE_BYTES
				 ? !string_equal(left, right)
				 : *(const int64_t *) left != *(const int64_t *) right))
			return false;
	}
	return true;
}

char *
group_merger_add(GroupMerger *merger, char *row)
{
	uint64_t hash = group_row_hash(row);

	for (uint64_t at = hash;; at++)
	{
		uintptr_t *slot = &merger->slots[at & (merger->slot_count - 1)];

		if (*slot == 0)
		{
			*slot = slot_for(row, hash);
			return row;
		}
		if (slot_may_hold(*slot, hash) && same_key(merger->format, slot_row(*slot), row))
			return slot_row(*slot);
	}
}
