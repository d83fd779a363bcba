#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "utils/lsyscache.h"

#include "lake/field.h"

#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)
#define NANOSECONDS 1000000000

/* A format that ends in a colon has parameters. */
static const struct
{
	const char *format;
	Field field;
} formats[] = {
	{"n", {.kind = FIELD_NULL}},
	{"b", {.kind = FIELD_BOOLEAN}},
	{"c", {FIELD_SIGNED, .width = 1}},
	{"s", {FIELD_SIGNED, .width = 2}},
	{"i", {FIELD_SIGNED, .width = 4}},
	{"l", {FIELD_SIGNED, .width = 8}},
	{"C", {FIELD_UNSIGNED, .width = 1}},
	{"S", {FIELD_UNSIGNED, .width = 2}},
	{"I", {FIELD_UNSIGNED, .width = 4}},
	{"L", {FIELD_UNSIGNED, .width = 8}},
	{"d:", {.kind = FIELD_DECIMAL}},
	{"e", {FIELD_FLOAT, .width = 2}},
	{"f", {FIELD_FLOAT, .width = 4}},
	{"g", {FIELD_FLOAT, .width = 8}},
	{"u", {FIELD_TEXT, .width = 4}},
	{"U", {FIELD_TEXT, .width = 8}},
	{"vu", {FIELD_TEXT, .width = VIEW_WIDTH}},
	{"z", {FIELD_BINARY, .width = 4}},
	{"Z", {FIELD_BINARY, .width = 8}},
	{"vz", {FIELD_BINARY, .width = VIEW_WIDTH}},
	{"w:", {.kind = FIELD_BINARY}},
	{"tdD", {FIELD_DATE, 4, .units = 1}},
	{"tdm", {FIELD_DATE, 8, .units = SECS_PER_DAY * INT64CONST(1000)}},
	{"tts", {FIELD_TIME, 4, .units = 1}},
	{"ttm", {FIELD_TIME, 4, .units = 1000}},
	{"ttu", {FIELD_TIME, 8, .units = USECS_PER_SEC}},
	{"ttn", {FIELD_TIME, 8, .units = NANOSECONDS}},
	{"tss:", {FIELD_TIMESTAMP, 8, .units = 1}},
	{"tsm:", {FIELD_TIMESTAMP, 8, .units = 1000}},
	{"tsu:", {FIELD_TIMESTAMP, 8, .units = USECS_PER_SEC}},
	{"tsn:", {FIELD_TIMESTAMP, 8, .units = NANOSECONDS}},
	{"tDs", {FIELD_DURATION, 8, .units = 1}},
	{"tDm", {FIELD_DURATION, 8, .units = 1000}},
	{"tDu", {FIELD_DURATION, 8, .units = USECS_PER_SEC}},
	{"tDn", {FIELD_DURATION, 8, .units = NANOSECONDS}},
	{"+l", {FIELD_LIST, .width = 4}},
	{"+L", {FIELD_LIST, .width = 8}},
	{"+vl", {FIELD_LIST, 4, .has_sizes = true}},
	{"+vL", {FIELD_LIST, 8, .has_sizes = true}},
	{"+w:", {.kind = FIELD_LIST}},
	{"+m", {FIELD_MAP, .width = 4}},
	{"+s", {.kind = FIELD_STRUCT}},
};

/* The metadata is a count, then keys and values in turn, each after its length. */
static bool
is_extension(const ArrowSchema *schema, const char *name)
{
	const char *next = schema->metadata;
	bool follows_key = false;
	int32 count;
	int32 length;

	if (next == NULL)
		return false;
	memcpy(&count, next, sizeof(count));
	next += sizeof(count);
	for (int i = 0; i < 2 * count; i++, next += length)
	{
		const char *wanted = i % 2 == 0 ? "ARROW:extension:name" : name;

		memcpy(&length, next, sizeof(length));
		next += sizeof(length);
		bool matches = length == (int32) strlen(wanted) && memcmp(next, wanted, length) == 0;

		if (follows_key)
			return matches;
		follows_key = matches && i % 2 == 0;
	}
	return false;
}

Field
field_of(const ArrowSchema *schema)
{
	size_t length = strcspn(schema->format, ":");
	const char *parameters = schema->format + length + (schema->format[length] == ':');
	Field field = {.kind = FIELD_UNSUPPORTED};
	int bits = 128;

	for (size_t i = 0; i < lengthof(formats); i++)
		if (strncmp(schema->format, formats[i].format, length + 1) == 0)
			field = formats[i].field;
	if (field.kind == FIELD_DECIMAL &&
		sscanf(parameters, "%d,%d,%d", &field.precision, &field.scale, &bits) > 0)
		field.width = bits / 8;
	else if (field.kind == FIELD_TIMESTAMP && *parameters != '\0')
		field.kind = FIELD_INSTANT;
	else if (field.width == 0)
		field.fixed_size = atoi(parameters);
	if (field.kind == FIELD_BINARY && field.fixed_size == 16 && is_extension(schema, "arrow.uuid"))
		field.kind = FIELD_UUID;
	if (field.kind == FIELD_TEXT && is_extension(schema, "arrow.json"))
		field.kind = FIELD_JSON;
	return field;
}

Oid
field_natural_type(const ArrowSchema *schema, int32 *typmod)
{
	static const Oid types[] = {
		[FIELD_NULL] = TEXTOID,           [FIELD_BOOLEAN] = BOOLOID,
		[FIELD_DECIMAL] = NUMERICOID,     [FIELD_TEXT] = TEXTOID,
		[FIELD_JSON] = JSONBOID,          [FIELD_BINARY] = BYTEAOID,
		[FIELD_UUID] = UUIDOID,           [FIELD_DATE] = DATEOID,
		[FIELD_TIME] = TIMEOID,           [FIELD_TIMESTAMP] = TIMESTAMPOID,
		[FIELD_INSTANT] = TIMESTAMPTZOID, [FIELD_DURATION] = INTERVALOID,
		[FIELD_LIST] = JSONBOID,          [FIELD_MAP] = JSONBOID,
		[FIELD_STRUCT] = JSONBOID,
	};
	Field field = field_of(schema->dictionary != NULL ? schema->dictionary : schema);
	int width = field.kind == FIELD_UNSIGNED ? 2 * field.width : field.width;

	*typmod = -1;
	if (field.kind == FIELD_SIGNED || field.kind == FIELD_UNSIGNED)
		return width <= 2 ? INT2OID : width == 4 ? INT4OID : width == 8 ? INT8OID : NUMERICOID;
	if (field.kind == FIELD_FLOAT)
		return width <= 4 ? FLOAT4OID : FLOAT8OID;
	if (field.kind == FIELD_DECIMAL && field.scale >= 0 && field.scale <= field.precision)
		*typmod = (field.precision << 16 | field.scale) + VARHDRSZ;

	/* Lists of lists may be ragged, which arrays cannot. */
	if (field.kind == FIELD_LIST && field_of(schema->children[0]).kind != FIELD_LIST)
		return get_array_type(field_natural_type(schema->children[0], typmod));
	return types[field.kind];
}

static bool
bit_at(const void *bits, int64 index)
{
	return ((const uint8 *) bits)[index / 8] >> index % 8 & 1;
}

bool
array_is_null(const ArrowArray *array, int64 row)
{
	return array->n_buffers == 0 ||
		   (array->buffers[0] != NULL && !bit_at(array->buffers[0], array->offset + row));
}

__int128
field_integer(const Field *field, const ArrowArray *array, int64 row)
{
	unsigned __int128 bits = 0;
	int unused = 128 - 8 * field->width;

	if (field->kind == FIELD_BOOLEAN)
		return bit_at(array->buffers[1], array->offset + row);
	memcpy(&bits, (const char *) array->buffers[1] + (array->offset + row) * field->width,
		   field->width);
	return field->kind == FIELD_UNSIGNED ? (__int128) bits : (__int128) (bits << unused) >> unused;
}

static double
half_to_double(uint16 half)
{
	int exponent = half >> 10 & 31;
	int fraction = half & 1023;
	double size = exponent == 31  ? (fraction != 0 ? NAN : INFINITY)
				  : exponent == 0 ? ldexp(fraction, -24)
								  : ldexp(fraction + 1024, exponent - 25);

	return half >> 15 ? -size : size;
}

double
field_real(const Field *field, const ArrowArray *array, int64 row)
{
	const void *values = array->buffers[1];

	row += array->offset;
	return field->width == 8   ? ((const double *) values)[row]
		   : field->width == 4 ? ((const float *) values)[row]
							   : half_to_double(((const uint16 *) values)[row]);
}

int64
field_end(const Field *field, const ArrowArray *array, int64 row)
{
	if (!field->has_sizes)
		return field_offset(field, array, row + 1);
	return field_offset(field, array, row) +
		   (field->width == 4 ? ((const int32 *) array->buffers[2])[array->offset + row]
							  : ((const int64 *) array->buffers[2])[array->offset + row]);
}

const char *
field_bytes(const Field *field, const ArrowArray *array, int64 row, size_t *length)
{
	if (field->width == VIEW_WIDTH)
	{
		/* Its length, then the bytes, or four of them with their buffer and their offset. */
		const int32 *view = (const int32 *) array->buffers[1] + (array->offset + row) * 4;

		*length = view[0];
		return view[0] <= 12 ? (const char *) (view + 1)
							 : (const char *) array->buffers[2 + view[2]] + view[3];
	}
	int64 start = field_offset(field, array, row);

	*length = field_offset(field, array, row + 1) - start;
	return *length == 0 ? "" : (const char *) array->buffers[field->width == 0 ? 1 : 2] + start;
}

static __int128
microseconds(int64 stored, int64 units)
{
	if (units != NANOSECONDS)
		return (__int128) stored * (USECS_PER_SEC / units);

	/* This is how PostgreSQL rounds the digits after the seconds when it reads them. */
	int64 fraction = (stored % NANOSECONDS + NANOSECONDS) % NANOSECONDS;
	int64 seconds = stored / NANOSECONDS - (stored % NANOSECONDS < 0);

	return seconds * USECS_PER_SEC + (int64) rint((double) fraction / NANOSECONDS * USECS_PER_SEC);
}

bool
field_moment(const Field *field, int64 stored, int64 *moment)
{
	if (field->kind == FIELD_DATE)
	{
		*moment = stored / field->units - (stored % field->units < 0) - EPOCH_DAYS;
		return IS_VALID_DATE(*moment);
	}
	__int128 time = microseconds(stored, field->units);

	if (field->kind == FIELD_TIMESTAMP || field->kind == FIELD_INSTANT)
		time -= EPOCH_DAYS * USECS_PER_DAY;
	*moment = (int64) time;
	if (field->kind == FIELD_TIME)
		return time >= 0 && time <= USECS_PER_DAY;
	return field->kind == FIELD_DURATION ? *moment == time : IS_VALID_TIMESTAMP(time);
}
