/* What the engine reads of a laser table: its row groups under one snapshot, and statistics. */
#ifndef LASER_STORAGE_GROUP_SCAN_H
#define LASER_STORAGE_GROUP_SCAN_H

#include "executor/tuptable.h"
#include "storage/buf.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "codec/chunk.h"

#define SUMMARY_PREFIX_LENGTH 8

/* What is known of one column of a sealed group without reading it. Dead rows count too. */
typedef struct ChunkSummary
{
	bool missing; /* the column was added later, so every row has its "missing" value */
	ChunkForm form;
	uint32 size; /* of the chunk, in bytes */
	uint32 null_count;

	/*
	 * Whether min and max bound the values that are not NULL. They are signed words for VALUE_INT;
	 * doubles, with NaN the largest, for VALUE_FLOAT; inline Decimals for VALUE_NUMERIC, and only
	 * if the whole chunk has one scale; and for VALUE_BYTES the first SUMMARY_PREFIX_LENGTH bytes,
	 * padded with zeros, as an unsigned big-endian number.
	 */
	bool has_range;
	int64 min;
	int64 max;
} ChunkSummary;

/* Valid until the next group_scan_next(). */
typedef struct ScanGroup
{
	/*
	 * If false, the rows come from group_scan_next_row() and the other fields are not set: the
	 * group is stored row-wise, or the wanted chunks are too large to be read whole.
	 */
	bool columnar;
	uint32 row_count;              /* visible or not; at most CHUNK_MAX_ROWS */
	const ChunkSummary *summaries; /* one per wanted column */
} ScanGroup;

/* A chunk's bytes where they lie in pinned pages. Any thread may read them until the unpin. */
typedef struct PinnedChunk
{
	BlockNumber first_block; /* for messages about damage */

	/*
	 * Every piece but the first follows this word, or its page is damaged. The reader checks that,
	 * because touching each page would double the cost of pinning it.
	 */
	uint64 label;
	int piece_count;
	const char **pieces;
	uint32 *piece_sizes;
	Buffer *buffers;
} PinnedChunk;

typedef struct GroupScan GroupScan;

bool relation_is_laser(Relation relation);

/* Sees the transaction's own buffered writes, and takes SERIALIZABLE's predicate lock. */
GroupScan *group_scan_begin(Relation relation, Snapshot snapshot, int column_count,
							const AttrNumber *columns);
void group_scan_end(GroupScan *scan);

/* The next group that may hold a visible row, in the order of a sequential scan; or NULL. */
const ScanGroup *group_scan_next(GroupScan *scan);

/* Goes back to before the first group. They are the same groups again, whatever VACUUM has done. */
void group_scan_rewind(GroupScan *scan);

/* Sets the bits of the current columnar group's visible rows, clears the rest, and counts them. */
uint32 group_scan_visible(GroupScan *scan, uint64 mask[CHUNK_MASK_WORDS]);

/*
 * Pins the current group's chunk of wanted column `index`. The pins outlast the scan's move to
 * later groups. The arrays are allocated in the current memory context and freed by the unpin.
 */
void group_scan_pin(GroupScan *scan, int index, PinnedChunk *chunk);
void pinned_chunk_release(PinnedChunk *chunk);

/* The current row-wise group's next visible row, one entry per wanted column; false at its end. */
bool group_scan_next_row(GroupScan *scan, Datum *values, bool *nulls);

/* Estimates kept at write time. Reading them takes microseconds, whatever the table's size. */
typedef struct ColumnEstimate
{
	double distinct; /* 0 if unknown */
	double null_fraction;
	bool has_range; /* VALUE_INT only; an estimate, not a bound */
	int64 min;
	int64 max;
} ColumnEstimate;

double table_estimate_rows(Relation relation);
ColumnEstimate table_estimate_column(Relation relation, AttrNumber column);

#endif
