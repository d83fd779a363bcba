/*
 * A chunk is a RowBlock as it lies in memory, followed by its long strings and boxed numerics, row
 * by row. Reading it points the rows at those again. Files are written and read by the backend's
 * thread, so that PostgreSQL places, counts and removes them.
 */
#include "exec/spill.h"

#include <math.h>

#include "kernels/decimal.h"

#define CHUNK_BYTES ((size_t) 60 << 10)

/* Shares of the memory limit. */
#define CROWDED_SHARE 0.6
#define SPILLABLE_SHARE (1.0 / 32)
#define BUFFER_SHARE (1.0 / 16)
#define LOAD_SHARE (1.0 / 8)

/* Kept free for a scan's buffers, which each lane takes only as it needs them. */
#define LANE_RESERVE 6e6

#define LARGEST_BUFFER ((size_t) 16 << 20)
#define FEWEST_PARTITIONS 32

typedef struct Transfer
{
	SpillFile *file;
	ChunkList *list;
	SpillChunk chunk;
	char *bytes;
} Transfer;

SpillFile *
spill_file_create(Operator *owner)
{
	SpillFile *file = arena_new(&owner->run->arena, SpillFile, 1);

	*file = (SpillFile){owner->run->files, owner, .arena = {.pool = owner->run->pool}};
	return owner->run->files = file;
}

static void
close_file(void *argument)
{
	SpillFile *file = argument;

	file->owner->run->device->close(file->file);
}

void
spill_file_close(SpillFile *file)
{
	if (file->is_open)
		on_backend(close_file, file);
	file->is_open = false;
	arena_release(&file->arena);
}

void
spill_files_close(Run *run)
{
	for (SpillFile *file = run->files; file != NULL; file = file->next)
		spill_file_close(file);
}

bool
spill_is_due(const Run *run, int lanes, size_t held, size_t more)
{
	double limit = (double) pool_limit(run->pool);
	double crowded = fmin(CROWDED_SHARE * limit, limit - LANE_RESERVE * run->threads);

	return (double) (lanes * (held + more)) > SPILLABLE_SHARE * limit &&
		   (double) (pool_used(run->pool) + lanes * more) > crowded;
}

size_t
spill_buffer_size(const Run *run)
{
	size_t size = (size_t) (BUFFER_SHARE * (double) pool_limit(run->pool) / run->threads);

	return size < LARGEST_BUFFER ? size : LARGEST_BUFFER;
}

size_t
spill_load_size(const Run *run)
{
	return (size_t) (LOAD_SHARE * (double) pool_limit(run->pool) / run->threads);
}

int
spill_partition_count(const Run *run)
{
	int count = FEWEST_PARTITIONS;

	while (count < MAX_PARTITIONS && count * CHUNK_BYTES < spill_buffer_size(run))
		count *= 2;
	return count;
}

static bool
may_point_outside(const RowLayout *layout)
{
	for (int i = 0; i < layout->shape.width; i++)
		if (layout->shape.kinds[i] == VALUE_BYTES || layout->shape.kinds[i] == VALUE_NUMERIC)
			return true;
	return false;
}

/* The size of what a row points to. Also copies that to `out`, unless that is NULL. */
static size_t
pack_outside(const RowLayout *layout, const char *row, char *out)
{
	size_t size = 0;

	for (int i = 0; i < layout->shape.width; i++)
	{
		const Value *value = row_value(layout, row, i);
		ValueKind kind = layout->shape.kinds[i];

		if (kind == VALUE_BYTES && value->string.length > STRING_INLINE_LENGTH)
		{
			if (out != NULL)
				memcpy(out + size, value->string.pointer, value->string.length);
			size += value->string.length;
		}
		else if (kind == VALUE_NUMERIC && decimal_is_boxed(value->word))
		{
			char room[DECIMAL_PAYLOAD_ROOM];
			size_t length;
			const char *payload = decimal_to_payload(value->word, room, &length);

			if (out != NULL)
			{
				memcpy(out + size, &length, sizeof(length));
				memcpy(out + size + sizeof(length), payload, length);
			}
			size += sizeof(length) + length;
		}
	}
	return size;
}

static const char *
unpack_outside(const RowLayout *layout, char *row, const char *in, Arena *arena)
{
	for (int i = 0; i < layout->shape.width; i++)
	{
		Value *value = row_value(layout, row, i);
		ValueKind kind = layout->shape.kinds[i];

		if (kind == VALUE_BYTES && value->string.length > STRING_INLINE_LENGTH)
		{
			value->string.pointer = in;
			in += value->string.length;
		}
		else if (kind == VALUE_NUMERIC && decimal_is_boxed(value->word))
		{
			size_t length;

			memcpy(&length, in, sizeof(length));
			value->word = decimal_from_payload(in + sizeof(length), length, arena);
			in += sizeof(length) + length;
		}
	}
	return in;
}

static void
write_chunk(void *argument)
{
	Transfer *transfer = argument;
	SpillFile *file = transfer->file;
	ChunkList *list = transfer->list;
	const SpillDevice *device = file->owner->run->device;
	SpillChunk *chunk = arena_copy(&file->arena, &transfer->chunk, sizeof(SpillChunk));

	if (!file->is_open)
		file->file = device->open();
	file->is_open = true;
	chunk->offset = file->size;
	device->write(file->file, transfer->bytes, chunk->size, chunk->offset);
	file->size += chunk->size;
	file->owner->stats->spilled_bytes += chunk->size;

	*(list->first == NULL ? &list->first : &list->last->next) = chunk;
	list->last = chunk;
	list->row_count += chunk->count;
}

/* Writes as many of the rows as make a chunk, and returns how many that was. */
static int
spill_chunk(SpillFile *file, ChunkList *list, const RowLayout *layout, char *const *rows,
			uint64_t available)
{
	MemoryPool *pool = file->owner->run->pool;
	bool points_outside = may_point_outside(layout);
	size_t row_size = layout->size;
	SpillChunk chunk = {.size = sizeof(RowBlock)};

	for (; (uint64_t) chunk.count < available && chunk.count < BATCH_CAPACITY &&
		   chunk.size < CHUNK_BYTES;
		 chunk.count++)
		chunk.size +=
			row_size + (points_outside ? pack_outside(layout, rows[chunk.count], NULL) : 0);

	RowBlock *block = pool_alloc(pool, chunk.size);
	char *outside = block->rows + chunk.count * row_size;

	*block = (RowBlock){NULL, chunk.count, chunk.count};
	for (int i = 0; i < chunk.count; i++)
	{
		memcpy(block->rows + i * row_size, rows[i], row_size);
		if (points_outside)
			outside += pack_outside(layout, rows[i], outside);
	}
	on_backend(write_chunk, &(Transfer){file, list, chunk, (char *) block});
	pool_free(pool, block, chunk.size);
	return chunk.count;
}

void
spill_rows(SpillFile *file, ChunkList *list, const RowLayout *layout, char *const *rows,
		   uint64_t count)
{
	for (uint64_t done = 0; done < count; crew_checkpoint())
		done += spill_chunk(file, list, layout, rows + done, count - done);
}

void
spill_partitioned(SpillFile *file, ChunkList *lists, int partition_count, const RowLayout *layout,
				  int word_offset, const RowStore *rows)
{
	MemoryPool *pool = file->owner->run->pool;
	char **sorted = pool_alloc(pool, rows->count * sizeof(char *));
	uint64_t ends[MAX_PARTITIONS + 1] = {0};

	for (const RowBlock *block = rows->first; block != NULL; block = block->next)
		for (size_t i = 0; i < (size_t) block->count; i++)
			ends[partition_of(*(uint64_t *) (block->rows + i * layout->size + word_offset),
							  partition_count) +
				 1]++;
	for (int partition = 1; partition < partition_count; partition++)
		ends[partition] += ends[partition - 1];
	for (RowBlock *block = rows->first; block != NULL; block = block->next, crew_checkpoint())
		for (size_t i = 0; i < (size_t) block->count; i++)
		{
			char *row = block->rows + i * layout->size;

			sorted[ends[partition_of(*(uint64_t *) (row + word_offset), partition_count)]++] = row;
		}
	for (uint64_t partition = 0, start = 0; partition < (uint64_t) partition_count;
		 start = ends[partition++])
		spill_rows(file, &lists[partition], layout, sorted + start, ends[partition] - start);
	pool_free(pool, sorted, rows->count * sizeof(char *));
}

static void
read_chunk(void *argument)
{
	Transfer *transfer = argument;

	transfer->file->owner->run->device->read(transfer->file->file, transfer->bytes,
											 transfer->chunk.size, transfer->chunk.offset);
}

RowBlock *
spill_read(SpillFile *file, const SpillChunk *chunk, const RowLayout *layout, Arena *arena)
{
	RowBlock *block = arena_alloc(arena, chunk->size);
	const char *outside = block->rows + (size_t) chunk->count * layout->size;

	on_backend(read_chunk, &(Transfer){file, NULL, *chunk, (char *) block});
	if (outside != (char *) block + chunk->size)
		for (size_t i = 0; i < (size_t) chunk->count; i++)
			outside = unpack_outside(layout, block->rows + i * layout->size, outside, arena);
	return block;
}

Partitioner
partitioner(SpillFile *file, ChunkList *lists, int partition_count, const RowLayout *layout)
{
	return (Partitioner){file, lists, partition_count, layout,
						 .arena = {.pool = file->owner->run->pool}};
}

void
partitioner_add(Partitioner *self, const Batch *batch, const uint64_t *words, const uint16_t *picks,
				int count)
{
	char *rows[BATCH_CAPACITY];

	row_store_append(&self->rows, self->layout, batch->columns, picks, count, rows, &self->arena);
	for (int i = 0; i < count && words != NULL; i++)
		*(uint64_t *) rows[i] = words[picks[i]];
	if (self->arena.held > spill_buffer_size(self->file->owner->run))
		partitioner_flush(self);
}

void
partitioner_flush(Partitioner *self)
{
	spill_partitioned(self->file, self->lists, self->partition_count, self->layout, 0, &self->rows);
	self->rows = (RowStore){0};
	arena_release(&self->arena);
}

ChunkBatches
chunk_batches(SpillFile *file, const RowLayout *layout, Lane *lane)
{
	return (ChunkBatches){file, layout, lane_new_arena(lane),
						  vector_buffers(layout->shape, &lane->arena),
						  .batch.columns = arena_new(&lane->arena, Vector, layout->shape.width)};
}

const Batch *
chunk_batch(ChunkBatches *reader, const SpillChunk *chunk)
{
	char *rows[BATCH_CAPACITY];

	arena_reset(reader->arena);
	reader->batch.count = row_block_rows(
		spill_read(reader->file, chunk, reader->layout, reader->arena), reader->layout, rows);
	for (int i = 0; i < reader->layout->shape.width; i++)
		reader->batch.columns[i] =
			rows_read(reader->layout, i, rows, reader->batch.count, &reader->buffers[i]);
	return &reader->batch;
}
