/* The directory: which group holds each range of row numbers. */
#ifndef LASER_STORAGE_DIRECTORY_H
#define LASER_STORAGE_DIRECTORY_H

#include "storage/tree.h"

#define DIRECTORY_TREE ((Tree){DIRECTORY_ROOT, sizeof(RowGroup)})

/* Copies of directory entries. Their blocks stay readable for as long as the caller's snapshot. */
typedef struct GroupList
{
	RowGroup *groups; /* in row order */
	int count;
} GroupList;

/* False if no group's range holds `row`. */
bool directory_find(Relation relation, RowNumber row, RowGroup *group);

/* A concurrent vacuum cannot make it miss a row. */
GroupList directory_list(Relation relation);
void group_list_free(GroupList *list);

static inline RowNumber
group_list_end(const GroupList *list)
{
	return list->count == 0 ? 0 : list->groups[list->count - 1].end;
}

/* The index of the first group that ends after `row`; `count` if there is none. */
int group_list_seek(const GroupList *list, RowNumber row);

/* Adds a group, in place of every one that starts in its range. */
void directory_put(Relation relation, const RowGroup *group);
void directory_delete(Relation relation, const RowGroup *group);

/* Removes the entries that a failed directory_put() has left within the groups' ranges. */
void directory_tidy(Relation relation, const GroupList *list);

#endif
