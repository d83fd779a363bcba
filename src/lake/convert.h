/*
 * From Arrow's arrays to vectors of a column's type. The usual pairs of types are converted on any
 * thread. For other pairs, and for a batch with any doubtful value, the backend spells each value
 * out and the type's input function decides.
 */
#ifndef LASER_LAKE_CONVERT_H
#define LASER_LAKE_CONVERT_H

#include "utils/relcache.h"

#include "bridge/datum.h"
#include "lake/field.h"

typedef struct Target
{
	const char *name;
	const char *name_in_file;
	List *namesakes; /* the names of other columns that differ from that only in case */
	Oid type;
	int32 typmod;
	bool is_required;
	ValueType stored;
} Target;

Target target_of(Relation relation, AttrNumber attribute);

/* Long strings of the result point into the array. `file` is for messages. */
Vector convert_array(const Target *target, const ArrowSchema *schema, const ArrowArray *array,
					 const char *file, Arena *arena);

/* The first way alone. Leaves `values` NULL if that does not do. */
Vector convert_directly(const Target *target, const ArrowSchema *schema, const ArrowArray *array,
						Arena *arena);

/* The second way, for one value that is text already, or NULL. Backend only. */
Vector convert_text(const Target *target, const char *text, const char *file, Arena *arena);

#endif
