/*
 * A descent holds a node's lock until it has the child's, so a page that has left the tree has no
 * readers. Changes to a leaf need only its lock. Splits and merges also hold the layout latch,
 * lock from the parent down and from left to right, and are one WAL record each.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "storage/free_space.h"
#include "storage/metapage.h"
#include "storage/tree.h"

#define MAX_LEVEL 12
#define ANY_LEVEL (-1)

/* An inner node's entry. Its key is the lowest that the child may hold. */
typedef struct Branch
{
	uint64 key;
	uint64 child;
} Branch;

static uint32
cell_size(Tree tree, const TreeNode *node)
{
	return node->level == 0 ? tree.entry_size : sizeof(Branch);
}

static int
node_capacity(Tree tree, const TreeNode *node)
{
	return Min(NODE_MAX_ENTRIES, sizeof(node->cells) / cell_size(tree, node));
}

static const void *
entry_at(Tree tree, const TreeNode *node, int index)
{
	return node->cells + (size_t) node->order[index] * cell_size(tree, node);
}

static uint64
key_at(Tree tree, const TreeNode *node, int index)
{
	return *(const uint64 *) entry_at(tree, node, index);
}

static BlockNumber
child_at(Tree tree, const TreeNode *node, int index)
{
	return ((const Branch *) entry_at(tree, node, index))->child;
}

/* The index of the first entry whose key is not below `key`. */
static int
lower_bound(Tree tree, const TreeNode *node, uint64 key)
{
	int low = 0;
	int high = node->count;

	while (low < high)
	{
		int middle = (low + high) / 2;

		if (key_at(tree, node, middle) < key)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool
has_key_at(Tree tree, const TreeNode *node, int index, uint64 key)
{
	return index < node->count && key_at(tree, node, index) == key;
}

static int
branch_for(Tree tree, const TreeNode *node, uint64 key)
{
	int index = lower_bound(tree, node, key);

	return index == 0 || has_key_at(tree, node, index, key) ? index : index - 1;
}

static Buffer
read_node(Relation relation, Tree tree, BlockNumber block, int level, int lock)
{
	Buffer buffer = page_read(relation, block, PAGE_NODE, tree.root, lock);
	const TreeNode *node = page_of(buffer);

	if ((level != ANY_LEVEL && node->level != level) || node->level > MAX_LEVEL ||
		node->count > node_capacity(tree, node) || (node->level > 0 && node->count == 0))
		report_damage(relation, block, "the tree node is malformed");
	return buffer;
}

static Buffer
read_child(Relation relation, Tree tree, const TreeNode *parent, int index, int lock)
{
	return read_node(relation, tree, child_at(tree, parent, index), parent->level - 1, lock);
}

/* Locks the node on `level` for `key`, and sets `last` to the highest key that belongs there. */
static Buffer
descend(Relation relation, Tree tree, uint64 key, int level, int lock, uint64 *last)
{
	Buffer buffer = read_node(relation, tree, tree.root, ANY_LEVEL, BUFFER_LOCK_SHARE);
	const TreeNode *node = page_of(buffer);

	if (node->level == level && lock != BUFFER_LOCK_SHARE)
	{
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
		LockBuffer(buffer, lock);
	}
	*last = PG_UINT64_MAX;
	while (node->level > level)
	{
		int index = branch_for(tree, node, key);
		Buffer child = read_child(relation, tree, node, index,
								  node->level == level + 1 ? lock : BUFFER_LOCK_SHARE);

		if (index + 1 < node->count)
			*last = key_at(tree, node, index + 1) - 1;
		UnlockReleaseBuffer(buffer);
		buffer = child;
		node = page_of(buffer);
	}
	return buffer;
}

static Buffer
lock_node(Relation relation, Tree tree, uint64 key, int level)
{
	uint64 last;

	return descend(relation, tree, key, level, BUFFER_LOCK_EXCLUSIVE, &last);
}

void
tree_node_init(PageImage *image, BlockNumber root, int level)
{
	page_image_init(image, PAGE_NODE, root);
	image->node.level = level;
	for (int i = 0; i < NODE_MAX_ENTRIES; i++)
		image->node.order[i] = i;
}

static void
append_entry(Tree tree, PageImage *image, const void *entry)
{
	uint32 size = cell_size(tree, &image->node);

	memcpy(image->node.cells + (size_t) image->node.count++ * size, entry, size);
}

static void
append_entries(Tree tree, PageImage *image, const TreeNode *source, int first, int end)
{
	for (int i = first; i < end; i++)
		append_entry(tree, image, entry_at(tree, source, i));
}

static void
edit_insert(PageEdit *edit, Tree tree, Buffer buffer, int index, const void *entry)
{
	const TreeNode *node = page_of(buffer);
	uint16 count = node->count + 1;

	edit_write(edit, buffer, entry_at(tree, node, node->count), entry, cell_size(tree, node));
	edit_write(edit, buffer, &node->order[index], &node->order[node->count], 1);
	edit_write(edit, buffer, &node->order[index + 1], &node->order[index], node->count - index);
	edit_write(edit, buffer, &node->count, &count, sizeof(count));
}

static void
edit_remove(PageEdit *edit, Buffer buffer, int index)
{
	const TreeNode *node = page_of(buffer);
	uint16 count = node->count - 1;

	edit_write(edit, buffer, &node->order[index], &node->order[index + 1], count - index);
	edit_write(edit, buffer, &node->order[count], &node->order[index], 1);
	edit_write(edit, buffer, &node->count, &count, sizeof(count));
}

/* Moves the root's entries to a new child, which can then be split like any other node. */
static void
deepen(Relation relation, Tree tree)
{
	Branch branch = {0, table_allocate(relation, 1)};
	Buffer root = read_node(relation, tree, tree.root, ANY_LEVEL, BUFFER_LOCK_EXCLUSIVE);
	Buffer child = page_claim(relation, branch.child);
	PageImage old_root = *(const PageImage *) page_of(root);
	PageImage new_root;
	PageEdit edit;

	tree_node_init(&new_root, tree.root, old_root.node.level + 1);
	append_entry(tree, &new_root, &branch);
	edit_begin(&edit, relation);
	edit_replace(&edit, root, &new_root);
	edit_replace(&edit, child, &old_root);
	edit_commit(&edit);
	UnlockReleaseBuffer(child);
	UnlockReleaseBuffer(root);
}

/* Splits the node on `level` for `key`, whose parent has room. */
static void
split(Relation relation, Tree tree, uint64 key, int level)
{
	BlockNumber block = table_allocate(relation, 1);
	Buffer parent = lock_node(relation, tree, key, level + 1);
	int index = branch_for(tree, page_of(parent), key);
	Buffer left = read_child(relation, tree, page_of(parent), index, BUFFER_LOCK_EXCLUSIVE);
	Buffer right = page_claim(relation, block);
	const TreeNode *node = page_of(left);
	int position = lower_bound(tree, node, key);
	PageImage image;
	PageEdit edit;

	/* Keys that come in order leave nearly full nodes behind. */
	int eighths = position >= node->count - 1 ? 7 : position <= 1 ? 1 : 4;
	uint16 kept = node->count * eighths / 8;
	Branch branch = {key_at(tree, node, kept), block};

	tree_node_init(&image, tree.root, level);
	append_entries(tree, &image, node, kept, node->count);
	edit_begin(&edit, relation);
	edit_insert(&edit, tree, parent, index + 1, &branch);
	edit_write(&edit, left, &node->count, &kept, sizeof(kept));
	edit_replace(&edit, right, &image);

	/* Vacuum may have emptied the leaf since it was found full. */
	if (kept > 0)
		edit_commit(&edit);
	UnlockReleaseBuffer(right);
	UnlockReleaseBuffer(left);
	UnlockReleaseBuffer(parent);
}

static void
make_room(Relation relation, Tree tree, uint64 key, int level)
{
	Buffer buffer = lock_node(relation, tree, key, level);
	const TreeNode *node = page_of(buffer);
	bool full = node->count == node_capacity(tree, node);
	bool is_root = BufferGetBlockNumber(buffer) == tree.root;

	UnlockReleaseBuffer(buffer);
	if (!full)
		return;
	if (is_root)
		deepen(relation, tree);
	else
		make_room(relation, tree, key, level + 1);
	split(relation, tree, key, level);
}

static bool
put_in_leaf(Relation relation, Tree tree, uint64 key, const void *entry)
{
	Buffer buffer = lock_node(relation, tree, key, 0);
	const TreeNode *leaf = page_of(buffer);
	int index = lower_bound(tree, leaf, key);
	bool replaces = has_key_at(tree, leaf, index, key);
	bool fits = replaces || leaf->count < node_capacity(tree, leaf);
	PageEdit edit;

	if (fits)
	{
		edit_begin(&edit, relation);
		if (replaces)
			edit_write(&edit, buffer, entry_at(tree, leaf, index), entry, tree.entry_size);
		else
			edit_insert(&edit, tree, buffer, index, entry);
		edit_commit(&edit);
	}
	UnlockReleaseBuffer(buffer);
	return fits;
}

bool
tree_put(Relation relation, Tree tree, const void *entry)
{
	uint64 key = *(const uint64 *) entry;
	bool was_full = false;

	for (; !put_in_leaf(relation, tree, key, entry); was_full = true)
	{
		layout_latch(relation);
		make_room(relation, tree, key, 0);
		layout_unlatch(relation);
	}
	return was_full;
}

void
tree_delete(Relation relation, Tree tree, uint64 key)
{
	Buffer buffer = lock_node(relation, tree, key, 0);
	int index = lower_bound(tree, page_of(buffer), key);
	PageEdit edit;

	if (has_key_at(tree, page_of(buffer), index, key))
	{
		edit_begin(&edit, relation);
		edit_remove(&edit, buffer, index);
		edit_commit(&edit);
	}
	UnlockReleaseBuffer(buffer);
}

/* Entries that were added in key order lie side by side, and are copied together. */
static void
copy_entries(Tree tree, const TreeNode *leaf, int first, int count, char *target)
{
	for (int done = 0, run; done < count; done += run)
	{
		const uint8 *cells = &leaf->order[first + done];

		for (run = 1; done + run < count && cells[run] == cells[0] + run;)
			run++;
		memcpy(target + (size_t) done * tree.entry_size, entry_at(tree, leaf, first + done),
			   (size_t) run * tree.entry_size);
	}
}

void *
tree_collect(Relation relation, Tree tree, uint64 low, uint64 high, int limit, int *count)
{
	char *entries = NULL;
	size_t room = 0;

	for (*count = 0;;)
	{
		uint64 last;
		Buffer buffer = descend(relation, tree, low, 0, BUFFER_LOCK_SHARE, &last);
		const TreeNode *leaf = page_of(buffer);
		int first = lower_bound(tree, leaf, low);
		int end = high >= last ? leaf->count : lower_bound(tree, leaf, high + 1);
		int taken = Min(end - first, limit - *count);
		size_t needed = (size_t) (*count + taken) * tree.entry_size;

		if (needed > room)
		{
			room = Max(needed, 2 * room);
			entries = entries == NULL ? palloc(room) : repalloc_huge(entries, room);
		}
		copy_entries(tree, leaf, first, taken, entries + (size_t) *count * tree.entry_size);
		*count += taken;
		UnlockReleaseBuffer(buffer);
		if (last >= high || *count == limit)
			return entries;
		if (last < low)
			report_damage(relation, tree.root, "the tree's keys are out of order");
		low = last + 1;
		CHECK_FOR_INTERRUPTS();
	}
}

/* Merges the children `index` and `index + 1` if they fit one node with room to spare. */
static bool
merge_children(Relation relation, Tree tree, Buffer parent, int index)
{
	LockBuffer(parent, BUFFER_LOCK_EXCLUSIVE);
	Buffer left = read_child(relation, tree, page_of(parent), index, BUFFER_LOCK_EXCLUSIVE);
	Buffer right = read_child(relation, tree, page_of(parent), index + 1, BUFFER_LOCK_EXCLUSIVE);
	const TreeNode *first = page_of(left);
	const TreeNode *second = page_of(right);
	bool merged = first->count == 0 || second->count == 0 ||
				  first->count + second->count <= node_capacity(tree, first) * 3 / 4;

	if (merged)
	{
		PageImage image;
		PageEdit edit;

		tree_node_init(&image, tree.root, first->level);
		append_entries(tree, &image, first, 0, first->count);
		append_entries(tree, &image, second, 0, second->count);
		edit_begin(&edit, relation);
		edit_remove(&edit, parent, index + 1);
		edit_replace(&edit, left, &image);
		edit_commit(&edit);
	}
	UnlockReleaseBuffer(right);
	UnlockReleaseBuffer(left);
	LockBuffer(parent, BUFFER_LOCK_UNLOCK);
	return merged;
}

static void
move_child(Relation relation, Tree tree, Buffer parent, int index, BlockNumber limit)
{
	const Branch *branch = entry_at(tree, page_of(parent), index);
	uint64 block = table_allocate_before(relation, 1, limit);
	PageEdit edit;

	if (block == InvalidBlockNumber)
		return;
	LockBuffer(parent, BUFFER_LOCK_EXCLUSIVE);
	Buffer source = read_child(relation, tree, page_of(parent), index, BUFFER_LOCK_EXCLUSIVE);
	Buffer target = page_claim(relation, block);

	edit_begin(&edit, relation);
	edit_write(&edit, parent, &branch->child, &block, sizeof(block));
	edit_replace(&edit, target, page_of(source));
	edit_commit(&edit);
	UnlockReleaseBuffer(target);
	UnlockReleaseBuffer(source);
	LockBuffer(parent, BUFFER_LOCK_UNLOCK);
}

/* Under the layout latch a pin is enough to read an inner node. */
static void
shrink_below(Relation relation, Tree tree, Buffer buffer, BlockNumber limit)
{
	const TreeNode *node = page_of(buffer);

	for (int i = 0; node->level > 1 && i < node->count; i++)
	{
		Buffer child = read_child(relation, tree, node, i, BUFFER_LOCK_UNLOCK);

		shrink_below(relation, tree, child, limit);
		ReleaseBuffer(child);
	}
	for (int i = 0; node->level > 0 && i + 1 < node->count;)
	{
		CHECK_FOR_INTERRUPTS();
		if (!merge_children(relation, tree, buffer, i))
			i++;
	}
	for (int i = 0; node->level > 0 && i < node->count; i++)
		if (child_at(tree, node, i) >= limit)
			move_child(relation, tree, buffer, i, limit);
}

static void
replace_root_by_child(Relation relation, Tree tree, Buffer root)
{
	PageEdit edit;

	LockBuffer(root, BUFFER_LOCK_EXCLUSIVE);
	Buffer child = read_child(relation, tree, page_of(root), 0, BUFFER_LOCK_EXCLUSIVE);

	edit_begin(&edit, relation);
	edit_replace(&edit, root, page_of(child));
	edit_commit(&edit);
	UnlockReleaseBuffer(child);
	LockBuffer(root, BUFFER_LOCK_UNLOCK);
}

void
tree_shrink(Relation relation, Tree tree, BlockNumber limit)
{
	Buffer root = read_node(relation, tree, tree.root, ANY_LEVEL, BUFFER_LOCK_SHARE);
	const TreeNode *node = page_of(root);

	LockBuffer(root, BUFFER_LOCK_UNLOCK);
	while (node->level > 0)
	{
		shrink_below(relation, tree, root, limit);
		if (node->count > 1)
			break;
		replace_root_by_child(relation, tree, root);
	}
	ReleaseBuffer(root);
}

static List *
add_descendants(Relation relation, Tree tree, BlockNumber block, int level, List *blocks)
{
	Buffer buffer = read_node(relation, tree, block, level, BUFFER_LOCK_SHARE);
	PageImage copy = *(const PageImage *) page_of(buffer);
	const TreeNode *node = &copy.node;

	UnlockReleaseBuffer(buffer);
	for (int i = 0; node->level > 0 && i < node->count; i++)
	{
		BlockNumber child = child_at(tree, node, i);

		blocks = lappend_oid(blocks, child);
		if (node->level > 1)
			blocks = add_descendants(relation, tree, child, node->level - 1, blocks);
	}
	return blocks;
}

List *
tree_blocks(Relation relation, Tree tree)
{
	return add_descendants(relation, tree, tree.root, ANY_LEVEL, list_make1_oid(tree.root));
}
