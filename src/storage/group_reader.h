/* Reads sealed groups a value at a time. Recently used ones are cached for the transaction. */
#ifndef LASER_STORAGE_GROUP_READER_H
#define LASER_STORAGE_GROUP_READER_H

#include "bridge/datum.h"
#include "storage/page.h"

typedef struct GroupReader GroupReader;

/* Valid until the next call for another group. */
GroupReader *group_reader_get(Relation relation, const RowGroup *group);

/* Tells that the group will not be needed soon. */
void group_reader_forget(Relation relation, const RowGroup *group);
void group_readers_end_transaction(void);

/* Columns that were added to the table after the group was written are not counted. */
int group_reader_column_count(const GroupReader *reader);

/* The group's rows in the window of `row`. */
Window group_reader_window(const GroupReader *reader, RowNumber row);

/* Where the first window with a row starts, from that of `row` on; or the group's end. */
RowNumber group_reader_next_window(const GroupReader *reader, RowNumber row);

/* False if the value is NULL. A by-reference Datum is palloc'd. */
bool group_reader_value(GroupReader *reader, int column, ValueType type, uint32 position,
						Datum *datum);

/* These two bypass the cache. */
GroupHeader group_read_header(Relation relation, const RowGroup *group);
ChunkEntry group_read_entry(Relation relation, const RowGroup *group, int column);

/* The whole chunk, opened in `arena`. */
struct ChunkReader *group_open_chunk(Relation relation, const RowGroup *group,
									 const ChunkEntry *entry, Arena *arena);

#endif
