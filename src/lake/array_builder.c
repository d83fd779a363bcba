#include "postgres.h"

#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "bridge/datum.h"
#include "kernels/decimal.h"
#include "lake/array_builder.h"

#define EPOCH_DAYS (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* Arrow's metadata: one key and its value, each after its length. */
static const char uuid_metadata[] = "\1\0\0\0\24\0\0\0ARROW:extension:name\12\0\0\0arrow.uuid";
static const char json_metadata[] = "\1\0\0\0\24\0\0\0ARROW:extension:name\12\0\0\0arrow.json";

static const struct
{
	Oid type;
	const char *format;
	bool orc_has_it;
} native_types[] = {
	{BOOLOID, "b", true},
	{INT2OID, "s", true},
	{INT4OID, "i", true},
	{INT8OID, "l", true},
	{FLOAT4OID, "f", true},
	{FLOAT8OID, "g", true},
	{BYTEAOID, "z", true},
	{TEXTOID, "u", true},
	{DATEOID, "tdD", true},
	{TIMESTAMPOID, "tsu:", true},
	{TIMESTAMPTZOID, "tsu:UTC", true},
	{TIMEOID, "ttu", false},
	{UUIDOID, "w:16", false},
};

struct ArrayBuilder
{
	Oid type; /* InvalidOid for a type that is written as its text */
	int width;
	int scale;
	bool is_orc;
	FmgrInfo output;
	ArrayBuilder **children;
	StringInfoData validity;
	StringInfoData values; /* or offsets */
	StringInfoData bytes;
	int64 length;
	int64 null_count;

	ArrowSchema schema;
	ArrowArray array;
	const void *buffers[3];
};

static void
release_schema(ArrowSchema *schema)
{
	schema->release = NULL;
}

static void
release_array(ArrowArray *array)
{
	array->release = NULL;
}

static ArrayBuilder *
builder_make(const char *name, const char *format, int buffer_count, int child_count)
{
	ArrayBuilder *builder = palloc0(sizeof(ArrayBuilder));

	initStringInfo(&builder->validity);
	initStringInfo(&builder->values);
	initStringInfo(&builder->bytes);
	builder->children = palloc(child_count * sizeof(ArrayBuilder *));
	builder->schema = (ArrowSchema){
		format, pg_server_to_any(name, (int) strlen(name), PG_UTF8), .flags = ARROW_FLAG_NULLABLE,
		.children = palloc(child_count * sizeof(ArrowSchema *)), .release = release_schema};
	builder->array = (ArrowArray){.n_buffers = buffer_count,
								  .buffers = builder->buffers,
								  .children = palloc(child_count * sizeof(ArrowArray *))};
	return builder;
}

static void
adopt(ArrayBuilder *parent, ArrayBuilder *child)
{
	parent->children[parent->schema.n_children] = child;
	parent->schema.children[parent->schema.n_children++] = &child->schema;
	parent->array.children[parent->array.n_children++] = &child->array;
}

/* A numeric whose scale is not declared has no decimal type that would keep its digits. */
static ArrayBuilder *
builder_create(const char *name, Oid declared, int32 typmod, bool is_orc)
{
	Oid type = getBaseTypeAndTypmod(declared, &typmod);
	int precision = (typmod - VARHDRSZ) >> 16;
	int scale = (typmod - VARHDRSZ) & 0xFFFF;
	ArrayBuilder *builder = NULL;
	Oid function;
	bool is_varlena;

	if (type == VARCHAROID || type == BPCHAROID)
		type = TEXTOID;
	if (type_is_array(type))
		adopt(builder = builder_make(name, "+l", 2, 1),
			  builder_create("element", get_element_type(type), typmod, is_orc));
	if (type == NUMERICOID && typmod >= VARHDRSZ && precision <= DECIMAL_MAX_SCALE &&
		scale <= precision)
		builder = builder_make(name, psprintf("d:%d,%d", precision, scale), 2, 0);
	for (size_t i = 0; i < lengthof(native_types); i++)
		if (native_types[i].type == type && (native_types[i].orc_has_it || !is_orc))
			builder = builder_make(name, native_types[i].format, get_typlen(type) < 0 ? 3 : 2, 0);
	if (builder != NULL)
	{
		builder->type = type;
		builder->scale = scale;
		builder->is_orc = is_orc;
		builder->width = type == NUMERICOID ? (int) sizeof(__int128) : get_typlen(type);
		builder->schema.metadata = type == UUIDOID ? uuid_metadata : NULL;
		return builder;
	}
	builder = builder_make(name, "u", 3, 0);
	builder->width = -1;
	builder->schema.metadata =
		!is_orc && (type == JSONBOID || type == JSONOID) ? json_metadata : NULL;
	getTypeOutputInfo(type, &function, &is_varlena);
	fmgr_info(function, &builder->output);
	return builder;
}

ArrayBuilder *
row_builder_create(TupleDesc descriptor, bool is_orc)
{
	ArrayBuilder *rows = builder_make("", "+s", 1, descriptor->natts);

	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(descriptor, i);
		const char *name = NameStr(column->attname);

		for (int earlier = 0; earlier < i; earlier++)
			if (strcmp(NameStr(TupleDescAttr(descriptor, earlier)->attname), name) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("column \"%s\" specified more than once", name));
		adopt(rows, builder_create(pstrdup(name), column->atttypid, column->atttypmod, is_orc));
	}
	return rows;
}

static _Noreturn void
refuse_value(const ArrayBuilder *builder, const char *what)
{
	ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("column \"%s\" has %s, which the file cannot hold", builder->schema.name, what),
			errhint("Cast the column to text."));
}

static void
append_bit(StringInfo bits, int64 index, bool bit)
{
	if (index % 8 == 0)
		appendStringInfoChar(bits, 0);
	bits->data[index / 8] = (char) (bits->data[index / 8] | bit << index % 8);
}

static __int128
numeric_digits(const ArrayBuilder *builder, Datum datum)
{
	static Arena arena;
	__int128 digits;
	int scale;

	if (arena.pool == NULL)
		arena.pool = pool_create(SIZE_MAX);
	arena_reset(&arena);
	if (!decimal_to_wide(
			value_from_datum((ValueType){VALUE_NUMERIC, -1, false}, datum, &arena).word, &digits,
			&scale) ||
		scale > builder->scale || !decimal_shift(&digits, builder->scale - scale))
		refuse_value(builder, "a numeric that is not finite");
	return digits;
}

/* The value in its low bytes. */
static __int128
fixed_image(const ArrayBuilder *builder, Datum datum)
{
	__int128 image = datum;

	if (builder->type == NUMERICOID)
		return numeric_digits(builder, datum);
	if (builder->type == UUIDOID)
		memcpy(&image, DatumGetPointer(datum), sizeof(image));
	if (builder->type == DATEOID && DATE_NOT_FINITE(DatumGetDateADT(datum)))
		refuse_value(builder, "an infinite date");
	if (builder->type == DATEOID)
		return DatumGetDateADT(datum) + EPOCH_DAYS;
	if (builder->type != TIMESTAMPOID && builder->type != TIMESTAMPTZOID)
		return image;
	image = (__int128) DatumGetTimestamp(datum) + EPOCH_DAYS * USECS_PER_DAY;
	if (TIMESTAMP_NOT_FINITE(DatumGetTimestamp(datum)) || image > PG_INT64_MAX)
		refuse_value(builder, "an infinite or too distant timestamp");

	/* Arrow reads ORC's timestamps as 64-bit nanoseconds, or not at all. */
	if (builder->is_orc &&
		(image > PG_INT64_MAX / 1000 || image < PG_INT64_MIN / 1000 + USECS_PER_SEC))
		refuse_value(builder, "a timestamp outside the years 1678 to 2261");
	return image;
}

static void
append_string(ArrayBuilder *builder, Datum datum)
{
	struct varlena *value = OidIsValid(builder->type) ? PG_DETOAST_DATUM_PACKED(datum) : NULL;
	const char *bytes =
		value != NULL ? VARDATA_ANY(value) : OutputFunctionCall(&builder->output, datum);
	int length = (int) (value != NULL ? VARSIZE_ANY_EXHDR(value) : strlen(bytes));
	const char *converted =
		builder->type == BYTEAOID ? bytes : pg_server_to_any(bytes, length, PG_UTF8);

	appendBinaryStringInfo(&builder->bytes, converted,
						   converted == bytes ? length : (int) strlen(converted));
}

static size_t builder_add(ArrayBuilder *builder, Datum datum, bool is_null);

static size_t
append_elements(ArrayBuilder *builder, Datum datum)
{
	ArrayType *array = DatumGetArrayTypeP(datum);
	ArrayIterator elements = array_create_iterator(array, 0, NULL);
	size_t size = 0;
	bool is_null;

	if (ARR_NDIM(array) > 1)
		refuse_value(builder, "an array of several dimensions");
	if (ARR_NDIM(array) == 1 && ARR_LBOUND(array)[0] != 1)
		refuse_value(builder, "an array whose first subscript is not 1");
	while (array_iterate(elements, &datum, &is_null))
		size = builder_add(builder->children[0], datum, is_null);
	return size;
}

static size_t
builder_add(ArrayBuilder *builder, Datum datum, bool is_null)
{
	bool is_list = builder->schema.n_children > 0;
	size_t size = 0;

	if (builder->type == BOOLOID)
		append_bit(&builder->values, builder->length, !is_null && DatumGetBool(datum));
	else if (builder->width > 0)
	{
		__int128 image = is_null ? 0 : fixed_image(builder, datum);

		appendBinaryStringInfo(&builder->values, (const char *) &image, builder->width);
	}
	else
	{
		int32 end = 0;

		if (builder->length == 0)
			appendBinaryStringInfo(&builder->values, (const char *) &end, sizeof(end));
		if (!is_null && is_list)
			size = append_elements(builder, datum);
		else if (!is_null)
			append_string(builder, datum);
		end = is_list ? (int32) builder->children[0]->length : builder->bytes.len;
		appendBinaryStringInfo(&builder->values, (const char *) &end, sizeof(end));
	}
	append_bit(&builder->validity, builder->length++, !is_null);
	builder->null_count += is_null;
	return size + builder->values.len + builder->bytes.len;
}

size_t
row_builder_add(ArrayBuilder *rows, const Datum *values, const bool *nulls)
{
	size_t size = 0;

	for (int i = 0; i < rows->schema.n_children; i++)
		size += builder_add(rows->children[i], values[i], nulls[i]);
	rows->length++;
	return size;
}

ArrowSchema *
array_builder_schema(ArrayBuilder *builder)
{
	return &builder->schema;
}

ArrowArray *
array_builder_take(ArrayBuilder *builder)
{
	static const int32 no_offsets[] = {0};

	for (int i = 0; i < builder->schema.n_children; i++)
		array_builder_take(builder->children[i]);
	builder->buffers[0] = builder->null_count > 0 ? builder->validity.data : NULL;
	builder->buffers[1] = builder->length > 0 ? (const void *) builder->values.data : no_offsets;
	builder->buffers[2] = builder->bytes.data;
	builder->array.length = builder->length;
	builder->array.null_count = builder->null_count;
	builder->array.release = release_array;
	builder->length = builder->null_count = 0;
	builder->validity.len = builder->values.len = builder->bytes.len = 0;
	return &builder->array;
}
