/*
 * The library around Apache Arrow's C++ code, which reads and writes Parquet and ORC.
 *
 * No exception leaves it, and it never calls PostgreSQL. A function that fails fills `error` and
 * returns false or NULL. Any thread may call it, one at a time for each handle. Handles may be
 * closed in any order.
 */
#ifndef LASER_LAKE_LIBRARY_H
#define LASER_LAKE_LIBRARY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The layout that Arrow's C data interface prescribes. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE
#define ARROW_FLAG_NULLABLE 2

struct ArrowSchema
{
	const char *format, *name, *metadata;
	int64_t flags, n_children;
	struct ArrowSchema **children, *dictionary;
	void (*release)(struct ArrowSchema *);
	void *private_data;
};

struct ArrowArray
{
	int64_t length, null_count, offset, n_buffers, n_children;
	const void **buffers;
	struct ArrowArray **children, *dictionary;
	void (*release)(struct ArrowArray *);
	void *private_data;
};
#endif

typedef struct ArrowSchema ArrowSchema;
typedef struct ArrowArray ArrowArray;

#define LAKE_SYMBOL "laser_lake_library"
#define LAKE_BATCH_ROWS 32768

#define SQLSTATE_IO_ERROR "58030"
#define SQLSTATE_UNDEFINED_FILE "58P01"
#define SQLSTATE_BAD_FILE "22P04"

/* Unlike a Failure, it has room for a long path. */
typedef struct LakeError
{
	char sqlstate[6];
	char message[2000];
} LakeError;

/* Strings that are not given are NULL. */
typedef struct StoreOptions
{
	const char *path; /* absolute, or after s3:// or hdfs://; a file, a folder or a glob */
	const char *endpoint;
	const char *region;
	const char *access_key;
	const char *secret_key;
	const char *session_token;
	bool instance_credentials;
	int timeout_seconds;
	size_t memory_limit;
	bool (*is_cancelled)(void);
} StoreOptions;

typedef struct LakeEntry
{
	const char *path;
	int64_t size;
} LakeEntry;

/* Belongs to the handle that gave it, until that is next used. */
typedef struct LakeBatch
{
	ArrowSchema schema;
	ArrowArray array;
} LakeBatch;

typedef struct LakeStore LakeStore;
typedef struct LakeFile LakeFile;
typedef struct LakeGroup LakeGroup; /* a row group or a stripe */
typedef struct LakeWriter LakeWriter;

typedef struct LakeLibrary
{
	LakeStore *(*store_open)(const StoreOptions *options, LakeError *error);
	void (*store_close)(LakeStore *store);

	/* The files that the path matches, by name. It is an error if there is none. */
	const LakeEntry *(*store_list)(LakeStore *store, int *count, LakeError *error);
	uint64_t (*store_bytes_read)(const LakeStore *store);

	/* Starts to fetch the footer of a remote file that is about to be opened. */
	void (*file_expect)(LakeStore *store, int entry);

	LakeFile *(*file_open)(LakeStore *store, int entry, LakeError *error);
	void (*file_close)(LakeFile *file);
	const ArrowSchema *(*file_schema)(const LakeFile *file);
	int (*file_group_count)(const LakeFile *file);
	int64_t (*file_group_rows)(const LakeFile *file, int group);

	/* Two rows between which a field's values in a group lie; NULL if that is not certain. */
	const LakeBatch *(*file_range)(LakeFile *file, int group, int field);

	/* The number of a field's distinct values in a group, if the writer has noted it; or 0. */
	int64_t (*file_distinct)(const LakeFile *file, int group, int field);

	/* Waits for no byte, but asks a remote store for the first. `fields` ascend; not none. */
	LakeGroup *(*group_open)(LakeFile *file, int group, const int *fields, int count,
							 LakeError *error);
	void (*group_close)(LakeGroup *group);

	/* A struct array of at most LAKE_BATCH_ROWS rows. */
	const LakeBatch *(*group_next)(LakeGroup *group, bool *is_last, LakeError *error);

	/* The file appears, whole, at writer_finish(). Schemas and arrays are only borrowed. */
	LakeWriter *(*writer_open)(LakeStore *store, ArrowSchema *schema, bool is_orc,
							   LakeError *error);
	void (*writer_close)(LakeWriter *writer);
	bool (*writer_add_group)(LakeWriter *writer, ArrowArray *rows, LakeError *error);
	bool (*writer_finish)(LakeWriter *writer, LakeError *error);
} LakeLibrary;

#endif
