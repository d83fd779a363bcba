/*
 * The build side of a join: its rows, chained by key.
 *
 * One integer key from a narrow range finds its chain by its rank in a bitmap of the keys. Any
 * other key is hashed into a directory whose entries carry a small Bloom filter of their chain.
 */
#ifndef LASER_EXEC_JOIN_TABLE_H
#define LASER_EXEC_JOIN_TABLE_H

#include "exec/operator.h"
#include "exec/program.h"
#include "exec/rows.h"
#include "exec/runtime_filter.h"
#include "exec/spill.h"

typedef struct JoinKey
{
	bool nulls_match;
	RuntimeFilter *filter; /* to be filled in for the scans that wait for it, or NULL */
} JoinKey;

typedef struct JoinBuild
{
	Operator *input;
	const Program *program; /* its outputs are the columns of the rows, the keys first */
	Shape shape;
	const JoinKey *keys;
	int key_count;
	double output_rows; /* about how many the join will deliver */
	double probe_rows;  /* about how many rows will be tested against the keys */
} JoinBuild;

typedef struct JoinTable
{
	Operator op; /* only to own the memory */
	JoinBuild build;
	bool keeps_null_keys;
	RowLayout layout;
	struct BuildLane *lanes;
	Arena *row_arenas; /* one per lane */

	/* A row's lead word is its key if that is one word and never NULL, and else its hash. */
	bool lead_is_key;
	int lead_offset;
	int mark_offset; /* of a byte for the join's own use */

	RowStore rows;
	RowStore null_keyed_rows;
	atomic_bool saw_null_key;
	atomic_bool saw_keyed_row;
	_Atomic(RowBlock *) unclaimed;

	/* Once this is set, all rows go to the partitions. */
	atomic_bool is_spilled;
	SpillFile *file;
	int partition_count;
	ChunkList *partitions; /* and one more list, of the null-keyed rows */

	/* Per column. Strings that will be read many times become codes of these. */
	Vector *dictionaries;
	atomic_int next_encoded;

	DenseSet *dense; /* or NULL */
	bool unique;     /* only known of dense keys */
	uintptr_t *directory;
	int shift;
} JoinTable;

JoinTable *join_table_create(OperatorBase base, JoinBuild build, bool keeps_null_keys);

/* Drains the input and fills the runtime filters. Without `chained`, dense keys get no chains. */
void join_table_build(JoinTable *table, bool chained);

void join_table_finish(JoinTable *table);

/* A table of some of the rows of a spilled one, for the calling lane alone. */
JoinTable *join_table_of_part(const JoinTable *whole, RowStore rows, Arena *arena);

void join_table_hash(const JoinTable *table, const Vector *keys, int count, uint64_t *hashes);

/* Lists the rows in which no key is a NULL that matches nothing. */
int join_table_keyed_rows(const JoinTable *table, const Vector *keys, int count, uint16_t *rows);

/* The probe rows that may have a match, with their chains. */
typedef struct Candidates
{
	int count;
	uint16_t rows[SELECTION_CAPACITY];
	char *chains[BATCH_CAPACITY];
	const uint64_t *leads; /* for every probe row */
	uint64_t hashes[BATCH_CAPACITY];
} Candidates;

/* `keys` are flat. Dense keys are only given chains on demand, for their bitmap is exact. */
void join_table_probe(const JoinTable *table, const Vector *keys, int count, bool wants_chains,
					  Candidates *found);

Vector join_table_read(const JoinTable *table, int column, char *const *rows, int count,
					   VectorBuffer *buffer);

static inline char *
chain_next(const char *row)
{
	return *(char *const *) row;
}

#endif
