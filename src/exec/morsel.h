/* A morsel: the rows that a lane takes from a table at one time, and the reading of its columns. */
#ifndef LASER_EXEC_MORSEL_H
#define LASER_EXEC_MORSEL_H

#include "codec/chunk.h"
#include "exec/operator.h"

typedef enum ColumnForm
{
	COLUMN_FLAT,
	COLUMN_CONSTANT, /* `flat` has one row */
	COLUMN_LOCATED,  /* `flat` has, for values, their addresses in the source's own format */
	COLUMN_ENCODED
} ColumnForm;

typedef struct MorselColumn
{
	ColumnForm form;
	Vector flat;

	/* Converts the listed rows of a located column. */
	void (*read_fields)(const struct MorselColumn *column, const uint16_t *rows, int count,
						void *values, Arena *arena);
	const void *field_type;

	/* A chunk, in the pieces in which it lies on pages. */
	size_t size;
	int piece_count;
	const char **pieces;
	const uint32_t *piece_sizes;
	uint32_t first_block;
	uint64_t label; /* precedes every piece but the first, on a sound page */

	/* The zone map of an encoded column: see ChunkSummary. */
	uint32_t null_count;
	bool has_range;
	int64_t min;
	int64_t max;
} MorselColumn;

/* The words that a filter lets pass, as far as the zone map tells. */
typedef struct PassingRange
{
	enum
	{
		PASSING_UNKNOWN,
		PASSING_ALL,
		PASSING_BETWEEN
	} rows;
	int64_t low;
	int64_t high;
} PassingRange;

typedef struct Morsel
{
	struct Morsel *next;
	Arena arena;
	uint64_t number;
	uint32_t row_count;     /* at most CHUNK_MAX_ROWS */
	const uint64_t *wanted; /* a mask of the visible rows; NULL if all are */
	MorselColumn *columns;
	PassingRange *ranges; /* one per filter of the scan */
	void *source_state;
	bool has_more; /* set by `unpack`, which the same lane then calls again for the next rows */
} Morsel;

/* Where morsels come from. Only `unpack` runs on the lanes, the rest on the backend's thread. */
typedef struct MorselSource
{
	const char *name;
	double expected_morsels;
	int spare_morsels; /* to have ready beyond the lanes' need, while their data is on its way */

	/* Fills in the next morsel as far as that is cheap, its zone maps at least. False at the end.
	 */
	bool (*next)(struct MorselSource *source, Morsel *morsel);

	/* These three may be NULL. They complete a morsel that is not skipped, and let go of it. */
	void (*load)(struct MorselSource *source, Morsel *morsel);
	void (*unpack)(struct MorselSource *source, Morsel *morsel);
	void (*release)(struct MorselSource *source, Morsel *morsel);

	/* May be NULL. Answers scan_is_clustered(), before the first morsel. */
	bool (*is_clustered)(struct MorselSource *source, int column);

	/* Of a table: lets go of it, also of what morsels hold that were never given back. */
	void (*end)(struct MorselSource *source);

	/* Set by the scan, for `next` to ask before it does more: whether the zone maps so far pass. */
	bool (*may_pass)(void *scan, Morsel *morsel);
	void *scan;
} MorselSource;

/* One lane's view of its current morsel. A column is copied and opened when it is first needed. */
typedef struct MorselReader
{
	Run *run;
	Shape shape;
	const Morsel *morsel;
	struct OpenColumn *columns;
	VectorBuffer *buffers;
	Arena *morsel_arena;
	Arena *batch_arena;   /* for decoded values; its user resets it */
	uint32_t rows_wanted; /* of the morsel, as far as its user knows by now */
	uint32_t last_block;  /* of the chunk that was touched last, for messages about damage */
} MorselReader;

MorselReader morsel_reader(Shape shape, Lane *lane);
void morsel_reader_move(MorselReader *reader, const Morsel *morsel);

/* NULL unless the column is a chunk of values of its own kind. */
ChunkReader *morsel_chunk(MorselReader *reader, int column);

/* Decodes ascending rows. The vector lasts until the column is next read. */
Vector morsel_read(MorselReader *reader, int column, const uint16_t *rows, int count);

/* Joins the pieces of an encoded column in `arena`. */
const char *morsel_column_bytes(const MorselColumn *column, Arena *arena);

#endif
