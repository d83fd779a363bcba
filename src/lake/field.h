/* The types of Arrow's C data interface, and the reading of one value. Any thread may use these. */
#ifndef LASER_LAKE_FIELD_H
#define LASER_LAKE_FIELD_H

#include "kernels/vector.h"
#include "lake/library.h"

typedef enum FieldKind
{
	FIELD_UNSUPPORTED,
	FIELD_NULL,
	FIELD_BOOLEAN,
	FIELD_SIGNED,
	FIELD_UNSIGNED,
	FIELD_DECIMAL,
	FIELD_FLOAT,
	FIELD_TEXT,
	FIELD_JSON,
	FIELD_BINARY,
	FIELD_UUID,
	FIELD_DATE,
	FIELD_TIME,
	FIELD_TIMESTAMP,
	FIELD_INSTANT,
	FIELD_DURATION,
	FIELD_LIST, /* the first nested kind */
	FIELD_MAP,
	FIELD_STRUCT
} FieldKind;

#define VIEW_WIDTH 16

typedef struct Field
{
	FieldKind kind;
	int width;      /* in bytes, of a value, an offset or a view; 0 if there is a fixed size */
	int fixed_size; /* of each string or list */
	bool has_sizes; /* a list whose offsets need not ascend */
	int precision;
	int scale;
	int64 units; /* in a day for a date, otherwise in a second */
} Field;

/* For a dictionary, this is the type of its codes. */
Field field_of(const ArrowSchema *schema);

/* The SQL type that holds all its values; InvalidOid if there is none. Backend only. */
Oid field_natural_type(const ArrowSchema *schema, int32 *typmod);

bool array_is_null(const ArrowArray *array, int64 row);

/* Of any kind that is stored as an integer of up to 16 bytes, and of a boolean. */
__int128 field_integer(const Field *field, const ArrowArray *array, int64 row);

double field_real(const Field *field, const ArrowArray *array, int64 row);

/* Where a row's bytes or elements start. */
static inline int64
field_offset(const Field *field, const ArrowArray *array, int64 row)
{
	row += array->offset;
	if (field->width == 0)
		return row * field->fixed_size;
	return field->width == 4 ? ((const int32 *) array->buffers[1])[row]
							 : ((const int64 *) array->buffers[1])[row];
}

int64 field_end(const Field *field, const ArrowArray *array, int64 row);

const char *field_bytes(const Field *field, const ArrowArray *array, int64 row, size_t *length);

/* A date, time, timestamp or duration in PostgreSQL's units. False if it is out of their range. */
bool field_moment(const Field *field, int64 stored, int64 *moment);

#endif
