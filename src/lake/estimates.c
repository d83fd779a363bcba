#include "postgres.h"

#include "utils/memutils.h"

#include "lake/estimates.h"
#include "lake/source.h"

/* A column with fewer distinct values than this share of a group has few others elsewhere. */
#define REPEATING_SHARE 0.25

#define USUAL_ROW_BYTES 40

double
files_total_size(const LakeFiles *files)
{
	double size = 0;

	for (int i = 0; i < files->count; i++)
		size += (double) files->entries[i].size;
	return size;
}

/* Goes by the largest file. */
double
files_estimate_rows(LakeFiles *files)
{
	int largest = 0;
	double rows = 0;

	for (int i = 1; i < files->count; i++)
		if (files->entries[i].size > files->entries[largest].size)
			largest = i;
	LakeFile *file = files_try_open(files, largest);

	if (file == NULL)
		return files_total_size(files) / USUAL_ROW_BYTES;
	for (int group = 0; group < lake->file_group_count(file); group++)
		rows += (double) lake->file_group_rows(file, group);
	return rows * files_total_size(files) / (double) files->entries[largest].size;
}

static void
survey_group(const LakeFiles *files, int group, const Target *target, ColumnEstimate *estimate,
			 Arena *arena)
{
	int field = files_find_field(files, target);
	MorselColumn column = {0};

	if (field < 0)
		return;
	double distinct = (double) lake->file_distinct(files->file, group, field);

	if (distinct < REPEATING_SHARE * (double) lake->file_group_rows(files->file, group))
		estimate->distinct = Max(estimate->distinct, distinct);
	lake_column_range(files, group, field, target, &column, arena);
	if (!column.has_range || target->stored.kind != VALUE_INT)
		return;
	estimate->min = estimate->has_range ? Min(estimate->min, column.min) : column.min;
	estimate->max = estimate->has_range ? Max(estimate->max, column.max) : column.max;
	estimate->has_range = true;
}

/* The first and the last group span the values of a sorted column, and of a random one too. */
double
lake_estimate(Relation relation, LakeFiles *files, const List *attributes, ColumnEstimate *columns)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "laser footers", ALLOCSET_SMALL_SIZES);
	Arena arena = {.pool = pool_create_in(scratch, SIZE_MAX)};
	double rows = files_estimate_rows(files);

	memset(columns, 0, list_length(attributes) * sizeof(ColumnEstimate));
	for (int is_last = false; is_last <= true; is_last++)
	{
		LakeFile *file = files_try_open(files, is_last ? files->count - 1 : 0);
		int count = file != NULL ? lake->file_group_count(file) : 0;

		for (int i = 0; i < list_length(attributes) && count > 0; i++)
		{
			Target target = target_of(relation, (AttrNumber) list_nth_int(attributes, i));

			survey_group(files, is_last ? count - 1 : 0, &target, &columns[i], &arena);
		}
	}
	for (ColumnEstimate *column = columns; column < columns + list_length(attributes); column++)
		if (column->has_range)
			column->distinct = Min((double) column->max - (double) column->min + 1, rows);
	MemoryContextDelete(scratch);
	return rows;
}
