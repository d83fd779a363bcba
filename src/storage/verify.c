/* Each part is checked in a subtransaction, so that one damaged part does not hide the others. */
#include "postgres.h"

#include "access/relation.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "codec/chunk.h"
#include "storage/subtransaction.h"
#include "storage/directory.h"
#include "storage/group_reader.h"
#include "storage/inspect.h"
#include "storage/metapage.h"
#include "storage/row_page.h"
#include "storage/visibility.h"

#define ENTRIES_AT_ONCE 4096

typedef struct Verification
{
	FunctionCallInfo call;
	Relation relation;
	void (*part)(struct Verification *check);
	Arena scratch;
	TableState state;
	GroupList list;
	const RowGroup *group;
} Verification;

static void
verify_pages(Relation relation, BlockNumber first, uint32 count, PageKind kind, uint32 owner)
{
	for (BlockNumber block = first; block - first < count; block++)
	{
		CHECK_FOR_INTERRUPTS();
		Buffer buffer = page_read(relation, block, kind, owner, BUFFER_LOCK_SHARE);

		page_verify(relation, buffer);
		UnlockReleaseBuffer(buffer);
	}
}

static void
verify_tree(Relation relation, Tree tree)
{
	ListCell *cell;
	int count = ENTRIES_AT_ONCE;

	foreach (cell, tree_blocks(relation, tree))
		verify_pages(relation, lfirst_oid(cell), 1, PAGE_NODE, tree.root);
	for (uint64 low = 0; count == ENTRIES_AT_ONCE;)
	{
		char *entries = tree_collect(relation, tree, low, PG_UINT64_MAX, ENTRIES_AT_ONCE, &count);

		for (int i = 0; i < count; i++)
		{
			uint64 key = *(uint64 *) (entries + (size_t) i * tree.entry_size);

			if (key < low)
				report_damage(relation, tree.root, "the tree's keys are out of order");
			if (key == PG_UINT64_MAX)
				return;
			low = key + 1;
		}
		if (entries != NULL)
			pfree(entries);
	}
}

static void
verify_metapage(Verification *check)
{
	if (table_state_read(check->relation, &check->state))
		verify_pages(check->relation, META_BLOCK, 1, PAGE_META, 0);
}

static void
verify_sketches(Verification *check)
{
	verify_pages(check->relation, check->state.first_sketch_page, check->state.sketch_page_count,
				 PAGE_SKETCHES, 0);
}

static void
verify_marks(Verification *check)
{
	verify_tree(check->relation, MARK_TREE);
}

static void
verify_directory(Verification *check)
{
	verify_tree(check->relation, DIRECTORY_TREE);
	check->list = directory_list(check->relation);
}

static void
decode_whole_chunk(ChunkReader *chunk, Arena *arena)
{
	uint16 *rows = arena_new(arena, uint16, BATCH_CAPACITY);
	Value *values = arena_new(arena, Value, BATCH_CAPACITY);
	uint8 *nulls = arena_new(arena, uint8, BATCH_CAPACITY);

	for (uint32 first = 0; first < chunk_row_count(chunk); first += BATCH_CAPACITY)
	{
		int count = Min(BATCH_CAPACITY, chunk_row_count(chunk) - first);

		for (int i = 0; i < count; i++)
			rows[i] = first + i;
		chunk_decode_nulls(chunk, rows, count, nulls);
		chunk_decode(chunk, rows, count, values, arena);
	}
}

static void
verify_sealed_group(Verification *check)
{
	const RowGroup *group = check->group;

	for (uint32 page = 0; page < group->page_count; page++)
		verify_pages(check->relation, group_block(group, page), 1, PAGE_COLUMNS, group->owner);
	int column_count = (int) group_read_header(check->relation, group).column_count;

	for (int column = 0; column < column_count; column++)
	{
		ChunkEntry entry = group_read_entry(check->relation, group, column);

		arena_reset(&check->scratch);
		decode_whole_chunk(group_open_chunk(check->relation, group, &entry, &check->scratch),
						   &check->scratch);
	}
}

static void
verify_group(Verification *check)
{
	const RowGroup *group = check->group;
	RowGroup now;

	if (group->kind == GROUP_SEALED)
		verify_sealed_group(check);
	else if (group->kind == GROUP_ROWS)
	{
		Buffer buffer = row_page_read(check->relation, group, BUFFER_LOCK_SHARE);

		page_verify(check->relation, buffer);
		UnlockReleaseBuffer(buffer);
	}
	else if (xact_state(group->stamp.xid) == XACT_COMMITTED &&
			 directory_find(check->relation, group_first(group), &now) &&
			 now.kind == GROUP_RESERVED)
		report_damage(check->relation, DIRECTORY_ROOT, "committed rows were never written");
}

static void
report_problem(const Verification *check, const ErrorData *error)
{
	bool has_group = check->group != NULL;
	ItemPointerData first = row_to_tid(has_group ? group_first(check->group) : 0);
	Datum values[] = {PointerGetDatum(&first), CStringGetTextDatum(error->message)};
	bool nulls[] = {!has_group, false};

	inspection_add_row(check->call, values, nulls);
}

static void
verify_part(void *check)
{
	((Verification *) check)->part(check);
}

/* False if the part is damaged. Errors of other kinds are raised. */
static bool
try_part(Verification *check, void (*part)(Verification *check))
{
	check->part = part;
	ErrorData *error = try_in_subtransaction(verify_part, check);

	if (error != NULL && error->sqlerrcode != ERRCODE_DATA_CORRUPTED)
		ReThrowError(error);
	if (error != NULL)
		report_problem(check, error);
	return error == NULL;
}

Datum
verify_table(PG_FUNCTION_ARGS)
{
	Verification check = {.call = fcinfo,
						  .relation = inspection_begin(fcinfo),
						  .scratch.pool = pool_create_in(CurrentMemoryContext, SIZE_MAX)};

	if (try_part(&check, verify_metapage) && check.state.block_count > 0)
	{
		try_part(&check, verify_sketches);
		try_part(&check, verify_marks);
		try_part(&check, verify_directory);
	}
	for (int i = 0; i < check.list.count; i++)
	{
		check.group = &check.list.groups[i];
		try_part(&check, verify_group);
	}
	relation_close(check.relation, AccessShareLock);
	PG_RETURN_VOID();
}
