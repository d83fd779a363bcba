#include "postgres.h"

#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "kernels/decimal.h"
#include "lake/source.h"

/* For guessing how many lanes the files can keep busy. */
#define USUAL_GROUP_BYTES (1 << 20)

/* How far a scan of remote files gets ahead. It starts with less, in case it is soon stopped. */
#define FILES_AHEAD 16
#define GROUPS_AHEAD 8

typedef struct LakeSource
{
	MorselSource source;
	LakeFiles *files;
	MemoryContext context;
	MemoryContextCallback closing;
	MemoryContext scratch;
	List *readers; /* those that are open */
	int column_count;
	Target *targets;
	atomic_ullong *bytes_read;
	bool looks_ahead;
	int first_unexpected; /* file */

	int entry; /* the next group's file, and its place there */
	int group;
	int sampled_groups;
	int samples_taken;
} LakeSource;

/* The state of a morsel. */
typedef struct Reading
{
	int entry;
	int group;
	int *fields; /* for each column: its place in the file, then in a batch; or -1 */
	LakeGroup *reader;
	int64 rows_left; /* only counted where no column is read */
	Arena values;
} Reading;

void
lake_column_range(const LakeFiles *files, int group, int field, const Target *target,
				  MorselColumn *column, Arena *arena)
{
	ValueKind kind = target->stored.kind;
	const LakeBatch *bounds = kind == VALUE_INT || kind == VALUE_NUMERIC
								  ? lake->file_range(files->file, group, field)
								  : NULL;
	const int64 *words =
		bounds != NULL ? convert_directly(target, &bounds->schema, &bounds->array, arena).values
					   : NULL;

	if (words == NULL || words[0] > words[1] ||
		(kind == VALUE_NUMERIC && (decimal_is_boxed(words[0]) || decimal_is_boxed(words[1]))))
		return;

	/* It claims a NULL, so that a range can only rule rows out, and never spare them a filter. */
	*column = (MorselColumn){.form = COLUMN_ENCODED,
							 .null_count = 1,
							 .has_range = true,
							 .min = words[0],
							 .max = words[1]};
}

static void
set_constant(LakeSource *self, Morsel *morsel, int entry, int column, const char *text)
{
	const char *path = self->files->entries[entry].path;

	morsel->columns[column] =
		(MorselColumn){.form = COLUMN_CONSTANT,
					   .flat = convert_text(&self->targets[column], text, path, &morsel->arena)};
}

/* Returns whether the values of the file's folders may pass the scan's filters. */
static bool
describe_partition(LakeSource *self, Morsel *morsel, int entry)
{
	MemoryContextReset(self->scratch);
	List *values = partition_values(self->files->entries[entry].path);

	for (int i = 0; i < self->column_count; i++)
	{
		DefElem *value = find_partition_value(values, &self->targets[i]);

		morsel->columns[i] = (MorselColumn){.form = COLUMN_FLAT};
		if (value != NULL)
			set_constant(self, morsel, entry, i, value->arg != NULL ? defGetString(value) : NULL);
	}
	return self->source.may_pass == NULL || self->source.may_pass(self->source.scan, morsel);
}

static void
expect_files(LakeSource *self, Morsel *morsel)
{
	int end = Min(self->entry + Min(2 * self->entry + 2, FILES_AHEAD), self->files->count);

	for (; self->first_unexpected < end; self->first_unexpected++)
		if (describe_partition(self, morsel, self->first_unexpected))
			lake->file_expect(self->files->store, self->first_unexpected);
}

static void
describe_group(LakeSource *self, Morsel *morsel, int group)
{
	Reading *reading = arena_new(&morsel->arena, Reading, 1);

	*reading = (Reading){self->entry, group, arena_new(&morsel->arena, int, self->column_count),
						 .rows_left = lake->file_group_rows(self->files->file, group),
						 .values.pool = morsel->arena.pool};
	morsel->source_state = reading;
	for (int i = 0; i < self->column_count; i++)
	{
		bool is_partition_key = morsel->columns[i].form == COLUMN_CONSTANT;
		int field = is_partition_key ? -1 : files_find_field(self->files, &self->targets[i]);

		reading->fields[i] = field;
		if (field >= 0)
			lake_column_range(self->files, group, field, &self->targets[i], &morsel->columns[i],
							  &morsel->arena);
		else if (!is_partition_key)
			set_constant(self, morsel, self->entry, i, NULL);
	}
}

/* Samples lie at even distances over the files, and within each. Returns the place in the file. */
static double
seek_sample(LakeSource *self)
{
	double place = (self->samples_taken++ + 0.5) / self->sampled_groups * self->files->count;

	self->group = self->entry == (int) place ? self->group : 0;
	self->entry = (int) place;
	return place - self->entry;
}

/* A file whose folders rule it out is not opened, and stands for one group that is skipped. */
static bool
find_group(LakeSource *self, Morsel *morsel)
{
	for (;;)
	{
		double sample_place = self->sampled_groups > 0 ? seek_sample(self) : 0;

		if (self->entry >= self->files->count)
			return false;
		if (self->looks_ahead)
			expect_files(self, morsel);
		if (!describe_partition(self, morsel, self->entry))
		{
			self->entry++;
			self->group = 0;
			return true;
		}
		LakeFile *file = files_open(self->files, self->entry);
		int count = lake->file_group_count(file);
		int group = Max(self->group, (int) (sample_place * count));

		while (group < count && lake->file_group_rows(file, group) == 0)
			group++;
		if (group < count)
			describe_group(self, morsel, group);
		self->group = group + 1;
		if (self->group >= count && self->sampled_groups == 0)
		{
			self->entry++;
			self->group = 0;
		}
		if (group < count)
			return true;
	}
}

static void
report_bytes(LakeSource *self)
{
	uint64 total = lake->store_bytes_read(self->files->store);

	if (self->sampled_groups > 0)
		return;
	*self->bytes_read += total - self->files->bytes_reported;
	self->files->bytes_reported = total;
}

static bool
next_morsel(MorselSource *source, Morsel *morsel)
{
	LakeSource *self = (LakeSource *) source;
	MemoryContext caller = MemoryContextSwitchTo(self->scratch);

	CHECK_FOR_INTERRUPTS();
	morsel->row_count = LAKE_BATCH_ROWS;
	bool found = find_group(self, morsel);

	MemoryContextSwitchTo(caller);
	report_bytes(self);
	return found;
}

static void
load_morsel(MorselSource *source, Morsel *morsel)
{
	LakeSource *self = (LakeSource *) source;
	Reading *reading = morsel->source_state;
	int *wanted = arena_new(&morsel->arena, int, self->column_count);
	int count = 0;
	MemoryContext caller = MemoryContextSwitchTo(self->scratch);
	Bitmapset *fields = NULL;
	LakeError error;

	for (int i = 0; i < self->column_count; i++)
		if (reading->fields[i] >= 0)
			fields = bms_add_member(fields, reading->fields[i]);
	for (int field = -1; (field = bms_next_member(fields, field)) >= 0;)
		wanted[count++] = field;
	for (int i = 0; i < self->column_count; i++)
		if (reading->fields[i] >= 0)
			reading->fields[i] = bms_member_index(fields, reading->fields[i]);
	MemoryContextSwitchTo(self->context);
	if (count > 0)
	{
		LakeFile *file = files_open(self->files, reading->entry);

		self->readers = lappend(self->readers, NULL);
		reading->reader = lake->group_open(file, reading->group, wanted, count, &error);
		if ((llast(self->readers) = reading->reader) == NULL)
			lake_raise(&error);
	}
	MemoryContextSwitchTo(caller);
}

static void
read_part(LakeSource *self, Reading *reading, Morsel *morsel)
{
	LakeError error;
	bool is_last;
	const LakeBatch *batch = lake->group_next(reading->reader, &is_last, &error);

	if (batch == NULL)
		lake_raise(&error);
	morsel->row_count = batch->array.length;
	morsel->has_more = !is_last;
	arena_release(&reading->values);
	for (int i = 0; i < self->column_count; i++)
	{
		int field = reading->fields[i];

		if (field >= 0)
			morsel->columns[i] = (MorselColumn){
				.form = COLUMN_FLAT,
				.flat = convert_array(&self->targets[i], batch->schema.children[field],
									  batch->array.children[field],
									  self->files->entries[reading->entry].path, &reading->values)};
	}
}

static void
unpack_morsel(MorselSource *source, Morsel *morsel)
{
	LakeSource *self = (LakeSource *) source;
	Reading *reading = morsel->source_state;

	if (reading->reader != NULL)
		read_part(self, reading, morsel);
	else
	{
		morsel->row_count = Min(reading->rows_left, LAKE_BATCH_ROWS);
		reading->rows_left -= morsel->row_count;
		morsel->has_more = reading->rows_left > 0;
	}
	morsel->has_more &= self->sampled_groups == 0;
}

static void
release_morsel(MorselSource *source, Morsel *morsel)
{
	LakeSource *self = (LakeSource *) source;
	Reading *reading = morsel->source_state;

	arena_release(&reading->values);
	self->readers = list_delete_ptr(self->readers, reading->reader);
	lake->group_close(reading->reader);
	report_bytes(self);
	if (self->looks_ahead)
		source->spare_morsels = Min(source->spare_morsels + 1, GROUPS_AHEAD);
}

static void
close_readers(void *readers)
{
	ListCell *cell;

	foreach (cell, *(List **) readers)
		lake->group_close(lfirst(cell));
}

static void
end_source(MorselSource *source)
{
	LakeSource *self = (LakeSource *) source;

	if (self->context != NULL)
		MemoryContextDelete(self->context);
	self->context = NULL;
}

MorselSource *
lake_source_create(Relation relation, LakeFiles *files, int column_count,
				   const AttrNumber *attributes, int sampled_groups, atomic_ullong *bytes_read)
{
	LakeSource *self = palloc0(sizeof(LakeSource));

	self->source = (MorselSource){.name = RelationGetRelationName(relation),
								  .next = next_morsel,
								  .load = load_morsel,
								  .unpack = unpack_morsel,
								  .release = release_morsel,
								  .end = end_source};
	self->files = files;
	self->context =
		AllocSetContextCreate(CurrentMemoryContext, "laser scan of files", ALLOCSET_SMALL_SIZES);
	self->scratch = AllocSetContextCreate(self->context, "laser file", ALLOCSET_SMALL_SIZES);
	self->closing = (MemoryContextCallback){.func = close_readers, .arg = &self->readers};
	MemoryContextRegisterResetCallback(self->context, &self->closing);
	self->looks_ahead = sampled_groups == 0 && self->files->entries[0].path[0] != '/';
	self->column_count = column_count;
	self->targets = palloc(column_count * sizeof(Target));
	self->bytes_read = bytes_read;
	self->sampled_groups = sampled_groups;
	for (int i = 0; i < column_count; i++)
		self->targets[i] = target_of(relation, attributes[i]);
	for (int i = 0; i < self->files->count; i++)
		self->source.expected_morsels +=
			1 + (double) self->files->entries[i].size / USUAL_GROUP_BYTES;
	return &self->source;
}
