#include "postgres.h"

#include <stdatomic.h>

#include "catalog/pg_type.h"
#include "datatype/timestamp.h"
#include "fmgr.h"
#include "foreign/foreign.h"
#include "mb/pg_wchar.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "codec/padded_string.h"
#include "kernels/decimal.h"
#include "lake/convert.h"
#include "lake/options.h"
#include "lake/spelling.h"
#include "lake/words.h"
#include "runtime/crew.h"

#define EACH_BYTE(byte) (UINT64CONST(0x0101010101010101) * (byte))

/* The ids of a run's other dictionaries count up from 1. */
static atomic_ullong last_dictionary_id = UINT64CONST(1) << 63;

typedef struct Conversion
{
	const Target *target;
	Field field;
	const ArrowArray *array;
	int count;
	const uint8 *nulls;
	Arena *arena;
} Conversion;

Target
target_of(Relation relation, AttrNumber attribute)
{
	TupleDesc descriptor = RelationGetDescr(relation);
	Form_pg_attribute column = TupleDescAttr(descriptor, attribute - 1);
	const char *chosen =
		option_value(GetForeignColumnOptions(RelationGetRelid(relation), attribute), "column_name");
	Target target = {.name = NameStr(column->attname),
					 .name_in_file = chosen != NULL ? chosen : NameStr(column->attname),
					 .type = column->atttypid,
					 .typmod = column->atttypmod,
					 .is_required = column->attnotnull,
					 .stored = value_type_of(column->atttypid)};

	for (int i = 0; i < descriptor->natts; i++)
	{
		char *other = NameStr(TupleDescAttr(descriptor, i)->attname);

		if (i != attribute - 1 && pg_strcasecmp(other, target.name_in_file) == 0)
			target.namesakes = lappend(target.namesakes, other);
	}
	return target;
}

static const uint8 *
unpack_nulls(const ArrowArray *array, Arena *arena)
{
	if (array->null_count == 0)
		return NULL;
	const uint8 *bits = array->n_buffers > 0 && array->offset == 0 ? array->buffers[0] : NULL;
	uint8 *nulls = arena_alloc(arena, array->length);
	int64 row = 0;

	/* Copies the byte eight times, keeps one bit of each copy, and asks whether that is zero. */
	for (; bits != NULL && row + 8 <= array->length; row += 8)
	{
		uint64 picked = bits[row / 8] * EACH_BYTE(1) & UINT64CONST(0x8040201008040201);
		uint64 are_null = ((EACH_BYTE(0x80) - picked) & EACH_BYTE(0x80)) >> 7;

		memcpy(nulls + row, &are_null, sizeof(are_null));
	}
	for (; row < array->length; row++)
		nulls[row] = array_is_null(array, row);
	return nulls;
}

static bool
is_null(const Conversion *self, int row)
{
	return self->nulls != NULL && self->nulls[row];
}

/* Returns NULL if a value is out of bounds. */
static int64 *
map_integers(const Conversion *self, WordMapping mapping)
{
	const ArrowArray *array = self->array;
	int width = self->field.width;
	int64 *words = arena_alloc(self->arena, self->count * sizeof(int64));

	if (self->field.kind != FIELD_UNSIGNED && width >= 4)
		return SIMD_PICK(word_kernels)
					   ->map((const char *) array->buffers[1] + array->offset * width, width,
							 self->nulls, self->count, mapping, words)
				   ? words
				   : NULL;
	for (int row = 0; row < self->count; row++)
	{
		__int128 value = is_null(self, row) ? 0 : field_integer(&self->field, array, row);

		if (value < mapping.least || value > mapping.greatest)
			return NULL;
		words[row] = (int64) value * mapping.factor + mapping.addend;
	}
	return words;
}

static int64 *
load_integers(const Conversion *self, int64 least, int64 greatest)
{
	return map_integers(self, (WordMapping){least, greatest, 1, 0});
}

static int64 *
convert_numerics(const Conversion *self)
{
	int32 typmod = self->target->typmod - VARHDRSZ;
	int precision = typmod >= 0 ? Min(typmod >> 16, DECIMAL_MAX_SCALE) : DECIMAL_MAX_SCALE;
	int scale = typmod >= 0 ? typmod & 0xFFFF : self->field.scale;
	int places = scale - self->field.scale;

	if (self->field.width > 16 || self->field.scale < 0 || places < 0 || scale > DECIMAL_MAX_SCALE)
		return NULL;
	__int128 factor = decimal_powers[places];
	__int128 limit = (decimal_powers[precision] - 1) / factor;
	int64 inline_limit = (int64) Min(limit, DECIMAL_MAX_DIGITS / factor);
	int64 *words = map_integers(
		self, (WordMapping){-inline_limit, inline_limit, decimal_inline((int64) factor, 0), scale});

	if (words != NULL)
		return words;
	words = arena_alloc(self->arena, self->count * sizeof(int64));
	for (int row = 0; row < self->count; row++)
	{
		__int128 digits = is_null(self, row) ? 0 : field_integer(&self->field, self->array, row);

		if (digits < -limit || digits > limit)
			return NULL;
		words[row] = decimal_from_wide(digits * factor, scale, self->arena);
	}
	return words;
}

static int64 *
convert_moments(const Conversion *self)
{
	const Field *field = &self->field;
	int64 epoch = POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE;
	int64 factor = USECS_PER_SEC / field->units;

	if (field->kind == FIELD_DATE && field->units == 1)
		return map_integers(self, (WordMapping){-UNIX_EPOCH_JDATE,
												DATE_END_JULIAN - UNIX_EPOCH_JDATE - 1, 1, -epoch});
	if ((field->kind == FIELD_TIMESTAMP || field->kind == FIELD_INSTANT) && factor > 0)
		return map_integers(self,
							(WordMapping){(MIN_TIMESTAMP + epoch * USECS_PER_DAY) / factor,
										  PG_INT64_MAX / factor, factor, -epoch * USECS_PER_DAY});
	int64 *words = load_integers(self, PG_INT64_MIN, PG_INT64_MAX);

	for (int row = 0; row < self->count; row++)
		if (!field_moment(field, words[row], &words[row]))
			return NULL;
	return words;
}

static const double *
convert_floats(const Conversion *self)
{
	const ArrowArray *array = self->array;
	double *reals = arena_alloc(self->arena, self->count * sizeof(double));

	if (self->field.kind == FIELD_FLOAT && self->field.width == sizeof(double))
		return memcpy(reals, (const double *) array->buffers[1] + array->offset,
					  self->count * sizeof(double));
	for (int row = 0; row < self->count; row++)
		reals[row] = self->field.kind == FIELD_FLOAT
						 ? field_real(&self->field, array, row)
						 : (double) field_integer(&self->field, array, row);
	return reals;
}

/* Whether they are all from 1 to 127, and so the same text in every server encoding. */
static bool
is_plain_ascii(const char *bytes, size_t length)
{
	uint64 suspects = 0;
	size_t i = 0;

	for (; i + 8 <= length; i += 8)
		suspects |= load_word(bytes + i) | (load_word(bytes + i) - EACH_BYTE(1));
	for (; i < length; i++)
		suspects |= (uint8) bytes[i] | (uint8) (bytes[i] - 1);
	return (suspects & EACH_BYTE(0x80)) == 0;
}

/* The number of characters, or -1 if the bytes cannot be taken as they are. */
static int64
text_length(const char *bytes, size_t length)
{
	int64 characters = 0;

	if (is_plain_ascii(bytes, length))
		return (int64) length;
	if (GetDatabaseEncoding() != PG_UTF8 ||
		pg_encoding_verifymbstr(PG_UTF8, bytes, (int) length) != (int) length)
		return -1;
	for (size_t i = 0; i < length; i++)
		characters += (bytes[i] & 0xC0) != 0x80;
	return characters;
}

static ByteString
padded_with_spaces(const char *bytes, size_t length, size_t padding, Arena *arena)
{
	char *copy = memcpy(arena_alloc(arena, length + padding), bytes, length);

	memset(copy + length, ' ', padding);
	return string_of_padded(copy, length + padding);
}

static ByteString *
convert_strings(const Conversion *self, bool is_text)
{
	const Field *field = &self->field;
	const ArrowArray *array = self->array;
	int64 limit = self->target->typmod >= VARHDRSZ ? self->target->typmod - VARHDRSZ : PG_INT32_MAX;
	bool pads = self->target->type == BPCHAROID && self->target->typmod >= VARHDRSZ;
	bool has_offsets = field->width == 4 || field->width == 8;
	int64 first = has_offsets ? field_offset(field, array, 0) : 0;
	int64 end = has_offsets ? field_offset(field, array, self->count) : 0;
	const char *data = has_offsets ? array->buffers[2] : NULL;
	bool is_checked = !is_text || (data != NULL && is_plain_ascii(data + first, end - first));
	ByteString *strings = arena_alloc(self->arena, self->count * sizeof(ByteString));

	for (int row = 0; row < self->count; row++)
	{
		int64 start = has_offsets ? field_offset(field, array, row) : 0;
		bool is_padded = start + STRING_INLINE_LENGTH <= end;
		size_t length = is_padded ? field_offset(field, array, row + 1) - start : 0;
		const char *bytes = is_padded            ? data + start
							: is_null(self, row) ? ""
												 : field_bytes(field, array, row, &length);
		int64 characters = is_checked ? (int64) length : text_length(bytes, length);

		if (characters < 0 || characters > limit || length > MaxAllocSize - VARHDRSZ)
			return NULL;
		strings[row] = pads && characters < limit
						   ? padded_with_spaces(bytes, length, limit - characters, self->arena)
					   : is_padded ? string_of_padded(bytes, length)
								   : string_make(bytes, length);
	}
	return strings;
}

static const void *
convert_values(const Conversion *self)
{
	FieldKind kind = self->field.kind;
	bool is_integer = kind == FIELD_SIGNED || kind == FIELD_UNSIGNED;
	bool is_string = kind == FIELD_TEXT || kind == FIELD_BINARY;
	bool keeps_microseconds = self->target->typmod < 0 || self->target->typmod == 6;

	switch (self->target->type)
	{
		case BOOLOID:
			return kind == FIELD_BOOLEAN ? load_integers(self, 0, 1) : NULL;
		case INT2OID:
			return is_integer ? load_integers(self, PG_INT16_MIN, PG_INT16_MAX) : NULL;
		case INT4OID:
			return is_integer ? load_integers(self, PG_INT32_MIN, PG_INT32_MAX) : NULL;
		case INT8OID:
			return is_integer ? load_integers(self, PG_INT64_MIN, PG_INT64_MAX) : NULL;
		case NUMERICOID:
			return is_integer || kind == FIELD_DECIMAL ? convert_numerics(self) : NULL;
		case FLOAT4OID:
			return kind == FIELD_FLOAT && self->field.width <= 4 ? convert_floats(self) : NULL;
		case FLOAT8OID:
			return kind == FIELD_FLOAT || is_integer ? convert_floats(self) : NULL;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case BYTEAOID:
			return is_string ? convert_strings(self, self->target->type != BYTEAOID) : NULL;
		case UUIDOID:
			return self->field.fixed_size == 16 && kind != FIELD_LIST ? convert_strings(self, false)
																	  : NULL;
		case DATEOID:
			return kind == FIELD_DATE ? convert_moments(self) : NULL;
		case TIMEOID:
			return kind == FIELD_TIME && keeps_microseconds ? convert_moments(self) : NULL;
		case TIMESTAMPOID:
			return kind == FIELD_TIMESTAMP && keeps_microseconds ? convert_moments(self) : NULL;
		case TIMESTAMPTZOID:
			return kind == FIELD_INSTANT && keeps_microseconds ? convert_moments(self) : NULL;
		default:
			return NULL;
	}
}

/* The engine keeps dictionaries of strings only, and of no more entries than a code can count. */
static Vector
convert_coded(const Conversion *self, const ArrowSchema *entry_schema)
{
	int64 size = self->array->dictionary->length;
	Vector entries =
		convert_directly(self->target, entry_schema, self->array->dictionary, self->arena);
	const int64 *indexes = size > 0 ? load_integers(self, 0, size - 1) : NULL;

	if (indexes == NULL || entries.values == NULL || entries.nulls != NULL)
		return (Vector){0};
	if (self->target->stored.kind == VALUE_BYTES && size <= PG_UINT16_MAX)
	{
		uint16 *codes = arena_alloc(self->arena, self->count * sizeof(uint16));

		for (int row = 0, count = self->count; row < count; row++)
			codes[row] = indexes[row];
		return (Vector){entries.values, self->nulls, codes, size, ++last_dictionary_id};
	}
	size_t width = value_width(self->target->stored.kind);
	char *values = arena_alloc(self->arena, self->count * width);

	for (int row = 0; row < self->count; row++)
		memcpy(values + row * width, (const char *) entries.values + indexes[row] * width, width);
	return (Vector){.values = values, .nulls = self->nulls};
}

Vector
convert_directly(const Target *target, const ArrowSchema *schema, const ArrowArray *array,
				 Arena *arena)
{
	Conversion self = {target, field_of(schema), array, (int) array->length, NULL, arena};

	if (self.field.kind == FIELD_UNSUPPORTED || self.count == 0)
		return (Vector){0};
	self.nulls = unpack_nulls(array, arena);
	if (target->is_required && self.nulls != NULL)
		return (Vector){0};
	if (schema->dictionary != NULL)
		return convert_coded(&self, schema->dictionary);
	return (Vector){.values = convert_values(&self), .nulls = self.nulls};
}

typedef struct Input
{
	const Target *target;
	const char *file;
	const ArrowSchema *schema; /* if NULL, `text` is the only value */
	const ArrowArray *array;
	const char *text;
	Arena *arena;
	Vector result;
} Input;

static void
name_column(void *argument)
{
	const Input *input = argument;

	errcontext("column \"%s\" of file \"%s\"", input->target->name, input->file);
}

static void
read_with_input_function(void *argument)
{
	Input *input = argument;
	const Target *target = input->target;
	int64 count = input->schema != NULL ? input->array->length : 1;
	size_t width = value_width(target->stored.kind);
	char *values = arena_alloc_zero(input->arena, count * width);
	uint8 *nulls = arena_alloc(input->arena, count);
	ErrorContextCallback context = {error_context_stack, name_column, input};
	MemoryContext batch =
		AllocSetContextCreate(CurrentMemoryContext, "laser file values", ALLOCSET_DEFAULT_SIZES);
	MemoryContext scratch =
		AllocSetContextCreate(batch, "laser file value", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	Style style = spelling_style(target->type);
	FmgrInfo function;
	Oid function_id;
	Oid parameter;

	error_context_stack = &context;
	getTypeInputInfo(target->type, &function_id, &parameter);
	fmgr_info_cxt(function_id, &function, batch);
	for (int64 row = 0; row < count; row++)
	{
		const char *text = input->schema != NULL
							   ? spell_value(input->schema, input->array, row, style)
							   : input->text;
		Datum datum =
			InputFunctionCall(&function, unconstify(char *, text), parameter, target->typmod);

		nulls[row] = text == NULL;
		if (text == NULL && target->is_required)
			ereport(
				ERROR, errcode(ERRCODE_NOT_NULL_VIOLATION),
				errmsg("null value in column \"%s\", which is declared NOT NULL", target->name));
		if (text == NULL)
			continue;
		Value value = value_from_datum(target->stored, datum, input->arena);

		memcpy(values + row * width, &value, width);
		MemoryContextReset(scratch);
	}
	error_context_stack = context.previous;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(batch);
	input->result =
		(Vector){.values = values, .nulls = memchr(nulls, 1, count) != NULL ? nulls : NULL};
}

Vector
convert_array(const Target *target, const ArrowSchema *schema, const ArrowArray *array,
			  const char *file, Arena *arena)
{
	Input input = {
		target, file, schema, array, NULL, arena, convert_directly(target, schema, array, arena)};

	if (input.result.values == NULL)
		on_backend(read_with_input_function, &input);
	return input.result;
}

Vector
convert_text(const Target *target, const char *text, const char *file, Arena *arena)
{
	Input input = {.target = target, .file = file, .text = text, .arena = arena};

	read_with_input_function(&input);
	return input.result;
}
