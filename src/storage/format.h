/* Everything that a laser table keeps on disk. docs/storage.md explains how the parts fit. */
#ifndef LASER_STORAGE_FORMAT_H
#define LASER_STORAGE_FORMAT_H

#include "access/htup_details.h"
#include "storage/bufpage.h"
#include "storage/itemptr.h"

#define FORMAT_VERSION 1

/* The bits of Metapage.features that this engine understands. */
#define KNOWN_FEATURES UINT64CONST(0)

#define META_BLOCK 0
#define DIRECTORY_ROOT 1
#define MARK_ROOT 2
#define FIXED_BLOCKS 3

/*
 * A row keeps its number until the table is rewritten, and no number is given out twice. The
 * numbers that share a TID's block form a "row block", which belongs to one group.
 */
typedef uint64 RowNumber;

#define ROWS_PER_BLOCK 256
#define ROW_NUMBER_LIMIT ((RowNumber) MaxBlockNumber * ROWS_PER_BLOCK)
#define NO_ROW PG_UINT64_MAX

StaticAssertDecl(ROWS_PER_BLOCK <= MaxHeapTuplesPerPage, "GIN and bitmaps assume heap's bound");

/* A window is 64 consecutive row numbers, so that a set of its rows is one word. */
#define WINDOW_ROWS 64

typedef enum PageKind
{
	PAGE_DAMAGED,
	PAGE_META,
	PAGE_NODE,
	PAGE_ROWS,
	PAGE_COLUMNS,
	PAGE_SKETCHES
} PageKind;

typedef struct PageHead
{
	char standard[SizeOfPageHeaderData];
	uint64 checksum; /* of the block number and all that follows */
	uint32 kind;
	uint32 owner; /* tells the pages of one tree or group from another's */
} PageHead;

#define PAGE_PAYLOAD (BLCKSZ - sizeof(PageHead))

typedef struct FreeExtent
{
	BlockNumber first;
	uint32 count;
	FullTransactionId retired; /* if valid, snapshots up to this one may still read the blocks */
} FreeExtent;

typedef struct TableState
{
	uint32 version;
	BlockNumber block_count; /* the file may be longer or shorter after a crash */
	uint64 features;
	RowNumber next_row;
	int64 row_estimate;    /* without the open page's rows */
	BlockNumber open_page; /* takes small writes; META_BLOCK if there is none */
	BlockNumber first_sketch_page;
	uint32 sketch_page_count;
	uint32 free_count;
} TableState;

#define MAX_FREE_EXTENTS ((int) ((PAGE_PAYLOAD - sizeof(TableState)) / sizeof(FreeExtent)))

typedef struct Metapage
{
	PageHead head;
	TableState state;
	FreeExtent free[MAX_FREE_EXTENTS]; /* in block order */
} Metapage;

#define NODE_MAX_ENTRIES 252

/* A page of a B+tree. Every entry starts with its 64-bit key. */
typedef struct TreeNode
{
	PageHead head;
	uint16 level; /* 0 in a leaf */
	uint16 count;
	uint8 order[NODE_MAX_ENTRIES]; /* the cells in use, by key; then the unused ones */
	char cells[PAGE_PAYLOAD - 4 - NODE_MAX_ENTRIES];
} TreeNode;

/* Who inserted a row. */
typedef struct Stamp
{
	TransactionId xid; /* frozen once all can see the row; invalid if nobody ever will */
	CommandId cid;
	uint32 token; /* of a speculative insertion that is undecided, else 0 */
} Stamp;

typedef enum GroupKind
{
	GROUP_ROWS,     /* one RowPage */
	GROUP_RESERVED, /* its rows are still in the memory of their writer */
	GROUP_SEALED    /* an extent of column chunks, never changed */
} GroupKind;

/* An entry of the directory. */
typedef struct RowGroup
{
	uint64 key; /* the complement of the first row number: see directory.c */
	RowNumber end;
	Stamp stamp; /* not used by GROUP_ROWS */
	uint16 kind;
	uint16 tail_pages; /* so many of the pages, the last, lie from `tail_block` on */
	BlockNumber block;
	uint32 page_count;

	/* The rest only in GROUP_SEALED. */
	uint32 owner;
	uint32 row_count;
	uint32 raw_size; /* of the values before encoding, up to PG_UINT32_MAX */
	BlockNumber tail_block;
} RowGroup;

/* The rows of one row block as heap tuples, which fill the page from its end. */
typedef struct RowPage
{
	PageHead head;
	RowNumber first_row;
	uint32 closed;
	uint32 count;
	uint16 bounds[FLEXIBLE_ARRAY_MEMBER]; /* row i lies from bounds[i + 1] to bounds[i] */
} RowPage;

/* A sealed group's bytes: this, a ChunkEntry per column, the Windows and the chunks. */
typedef struct GroupHeader
{
	uint32 column_count;
	uint32 window_count; /* 0 if the rows are numbered from the first without a gap */
} GroupHeader;

/* See ChunkSummary. */
typedef struct ChunkEntry
{
	uint64 offset;
	int64 min;
	int64 max;
	uint32 size;
	uint32 null_count;
	uint32 form;
	uint32 has_range;
} ChunkEntry;

typedef struct Window
{
	uint64 rows;     /* bit i is set if the group holds the window's row i */
	uint32 index;    /* counted from the group's first row number */
	uint32 position; /* in the chunks, of the first of those rows */
} Window;

typedef enum MarkAction
{
	MARK_LOCK,
	MARK_UPDATE,
	MARK_DELETE,
	MARK_MOVE, /* to another partition */
	MARK_DEAD  /* to every snapshot; `xid`, if valid, tells when the rows left their group */
} MarkAction;

#define MARK_SLOT_BITS 30

/* What one command did to some rows of one window. */
typedef struct Mark
{
	uint64 key; /* the window's number, then MARK_SLOT_BITS that tell its marks apart */
	uint64 rows;
	RowNumber successor; /* MARK_UPDATE: the first row's new version; the others' follow it */
	TransactionId xid;
	CommandId cid;
	uint32 action;
	uint32 mode; /* a LockTupleMode */
} Mark;

#define SKETCH_BITS 9
#define SKETCH_REGISTERS (1 << SKETCH_BITS)

/* Of all values that were ever sealed in one column. */
typedef struct Sketch
{
	uint64 value_count;
	uint64 null_count;
	int64 min; /* these two only for VALUE_INT, and if value_count is not 0 */
	int64 max;
	uint8 registers[SKETCH_REGISTERS]; /* HyperLogLog */
} Sketch;

#define SKETCHES_PER_PAGE ((int) (PAGE_PAYLOAD / sizeof(Sketch)))

typedef struct SketchPage
{
	PageHead head;
	Sketch sketches[SKETCHES_PER_PAGE];
} SketchPage;

static inline RowNumber
group_first(const RowGroup *group)
{
	return ~group->key;
}

static inline BlockNumber
group_block(const RowGroup *group, uint32 page)
{
	uint32 head_pages = group->page_count - group->tail_pages;

	return page < head_pages ? group->block + page : group->tail_block + (page - head_pages);
}

static inline bool
same_command(Stamp a, Stamp b)
{
	return a.xid == b.xid && a.cid == b.cid;
}

/* The bit of `row` in its window. */
static inline uint64
row_bit(RowNumber row)
{
	return UINT64CONST(1) << row % WINDOW_ROWS;
}

/* How many of a window's `rows` come before `row`. */
static inline int
rows_before(uint64 rows, RowNumber row)
{
	return __builtin_popcountll(rows & (row_bit(row) - 1));
}

/* Window `index` of a group whose `row_count` rows are numbered without a gap. */
static inline Window
dense_window(uint32 row_count, uint32 index)
{
	uint64 position = (uint64) index * WINDOW_ROWS;
	uint64 left = row_count - Min(position, row_count);

	return (Window){left >= WINDOW_ROWS ? PG_UINT64_MAX : row_bit(left) - 1, index, position};
}

static inline ItemPointerData
row_to_tid(RowNumber row)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, row / ROWS_PER_BLOCK, row % ROWS_PER_BLOCK + 1);
	return tid;
}

/* NO_ROW for a TID that no row can have. */
static inline RowNumber
row_from_tid(const ItemPointerData *tid)
{
	if (tid->ip_posid < 1 || tid->ip_posid > ROWS_PER_BLOCK)
		return NO_ROW;
	return (RowNumber) BlockIdGetBlockNumber(&tid->ip_blkid) * ROWS_PER_BLOCK + tid->ip_posid - 1;
}

#endif
