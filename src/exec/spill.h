/* Packed rows in temporary files, for operators whose input does not fit the memory limit. */
#ifndef LASER_EXEC_SPILL_H
#define LASER_EXEC_SPILL_H

#include "exec/operator.h"
#include "exec/rows.h"

#define MAX_PARTITIONS 256

/* PostgreSQL's temporary files. Use them inside on_backend(). */
typedef struct SpillDevice
{
	int (*open)(void);
	void (*write)(int file, const char *bytes, size_t size, uint64_t offset);
	void (*read)(int file, char *bytes, size_t size, uint64_t offset);
	void (*close)(int file);
} SpillDevice;

/* At most a batch of rows, with all that they point to. */
typedef struct SpillChunk
{
	struct SpillChunk *next;
	uint64_t offset;
	size_t size;
	int count;
} SpillChunk;

/* Start one as all zeros. Any lane may append to it. */
typedef struct ChunkList
{
	SpillChunk *first;
	SpillChunk *last;
	uint64_t row_count;
} ChunkList;

/* The file of one operator, which is made at the first write. */
typedef struct SpillFile
{
	struct SpillFile *next; /* of the run */
	Operator *owner;
	Arena arena;
	bool is_open;
	int file;
	uint64_t size;
} SpillFile;

SpillFile *spill_file_create(Operator *owner);
void spill_file_close(SpillFile *file);

/* For the end of a run, whose operators may not all have finished. */
void spill_files_close(Run *run);

/*
 * Whether an operator that holds `held` bytes on one of its `lanes`, and will need `more` on each
 * to finish, should move them to a file.
 */
bool spill_is_due(const Run *run, int lanes, size_t held, size_t more);

/* How much a lane may collect between writes, and how much it may load of a partition. */
size_t spill_buffer_size(const Run *run);
size_t spill_load_size(const Run *run);

/* A power of two, up to MAX_PARTITIONS. */
int spill_partition_count(const Run *run);

static inline int
partition_of(uint64_t word, int partition_count)
{
	return (int) (word * UINT64_C(0x9E3779B97F4A7C15) >> 56) & (partition_count - 1);
}

void spill_rows(SpillFile *file, ChunkList *list, const RowLayout *layout, char *const *rows,
				uint64_t count);

/* Appends each row to the list that the word at `word_offset` selects, and keeps their order. */
void spill_partitioned(SpillFile *file, ChunkList *lists, int partition_count,
					   const RowLayout *layout, int word_offset, const RowStore *rows);

/* The block, and all that its rows point to, is allocated in `arena`. */
RowBlock *spill_read(SpillFile *file, const SpillChunk *chunk, const RowLayout *layout,
					 Arena *arena);

/* Batches on their way to the partitions of a file. Their rows start with a word, such as a hash.
 */
typedef struct Partitioner
{
	SpillFile *file;
	ChunkList *lists;
	int partition_count;
	const RowLayout *layout;
	Arena arena;
	RowStore rows;
} Partitioner;

Partitioner partitioner(SpillFile *file, ChunkList *lists, int partition_count,
						const RowLayout *layout);

/* Adds the picked rows. `words` has one for each row of the batch, or is NULL with one partition.
 */
void partitioner_add(Partitioner *self, const Batch *batch, const uint64_t *words,
					 const uint16_t *picks, int count);
void partitioner_flush(Partitioner *self);

/* Chunks as batches, each of which lasts until the next. */
typedef struct ChunkBatches
{
	SpillFile *file;
	const RowLayout *layout;
	Arena *arena;
	VectorBuffer *buffers;
	Batch batch;
} ChunkBatches;

ChunkBatches chunk_batches(SpillFile *file, const RowLayout *layout, Lane *lane);
const Batch *chunk_batch(ChunkBatches *reader, const SpillChunk *chunk);

#endif
