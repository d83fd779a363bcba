/* The files at a path, and the handles that are open on them. Backend only, unless stated. */
#ifndef LASER_LAKE_FILES_H
#define LASER_LAKE_FILES_H

#include "lib/ilist.h"
#include "nodes/execnodes.h"
#include "utils/relcache.h"

#include "lake/convert.h"
#include "lake/library.h"

/* Set once any LakeFiles exists. */
extern const LakeLibrary *lake;

/* Whatever is still open is closed with `context`, a child of the one that was current. */
typedef struct LakeFiles
{
	MemoryContext context;
	LakeStore *store;
	const LakeEntry *entries;
	int count;
	LakeFile *file; /* the one that was opened last */
	int file_entry;
	LakeWriter *writer;
	bool has_bad_file;

	/* Of the files that a query shares. */
	dlist_node link;
	MemoryContext query;
	Oid table;
	Oid user;
	uint64 bytes_reported;
} LakeFiles;

/* `user` is as for store_options(). It checks no privilege, and lists nothing. */
LakeFiles *files_connect(const char *path, Oid server, Oid user);
void files_list(LakeFiles *files);

/* Both, for a foreign table. */
LakeFiles *files_of_table(Relation relation, Oid user);

/* The same files for all that one query does with the table. They are closed with it. */
LakeFiles *files_of_scan(EState *estate, Index table);

void files_close(LakeFiles *files);

/* Closes the file that was open before. */
LakeFile *files_open(LakeFiles *files, int entry);

/* For estimates, since the scan may never need the file. After one failure it tries no other. */
LakeFile *files_try_open(LakeFiles *files, int entry);

/* The open file's field with a column's name, in any case if none has it exactly; or -1. */
int files_find_field(const LakeFiles *files, const Target *column);

/* Any thread may call this. */
_Noreturn void lake_raise(LakeError *error);

/* To push on the error context stack. */
ErrorContextCallback file_error_context(const char *path);

/* The folders named key=value above a file, as DefElems. A NULL value has no argument. */
List *partition_values(const char *path);

/* The one for a column, or NULL. */
struct DefElem *find_partition_value(const List *values, const Target *column);

#endif
