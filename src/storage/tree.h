/* B+trees of fixed-size entries, each of which starts with its unique 64-bit key. */
#ifndef LASER_STORAGE_TREE_H
#define LASER_STORAGE_TREE_H

#include "storage/page.h"

typedef struct Tree
{
	BlockNumber root; /* never moves */
	uint32 entry_size;
} Tree;

void tree_node_init(PageImage *image, BlockNumber root, int level);

/* Adds the entry, or replaces the one with its key. Returns whether its leaf was full. */
bool tree_put(Relation relation, Tree tree, const void *entry);
void tree_delete(Relation relation, Tree tree, uint64 key);

/*
 * Copies of the first `limit` entries with keys from `low` to `high`, palloc'd; NULL if none.
 * Entries are read in key order, and of two concurrent changes only the later may be seen, unless
 * that one has the lower key.
 */
void *tree_collect(Relation relation, Tree tree, uint64 low, uint64 high, int limit, int *count);

/*
 * Merges sparse nodes, and moves those from block `limit` on to free blocks before it. The pages
 * that drop out are garbage. Needs the layout latch.
 */
void tree_shrink(Relation relation, Tree tree, BlockNumber limit);

/* The blocks of all nodes, as a list of Oids. Without the layout latch it may miss some. */
List *tree_blocks(Relation relation, Tree tree);

#endif
