#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "common/shortest_dec.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/lsyscache.h"

#include "lake/spelling.h"

#define DECIMAL_LIMBS 8

/* One value, with any dictionary resolved. */
typedef struct Cell
{
	const ArrowSchema *schema;
	const ArrowArray *array;
	int64 row;
	Field field;
} Cell;

static void append_json(StringInfo text, Cell cell);

Style
spelling_style(Oid type)
{
	Oid element = get_base_element_type(type);

	return (Style){OidIsValid(element),
				   getBaseType(OidIsValid(element) ? element : type) == BYTEAOID};
}

/* A NULL has the kind FIELD_NULL. */
static Cell
cell_at(const ArrowSchema *schema, const ArrowArray *array, int64 row)
{
	Cell cell = {schema, array, row, field_of(schema)};

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (cell.field.kind == FIELD_UNSUPPORTED)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("Arrow's type \"%s\" is not supported", schema->format));
	if (array_is_null(array, row))
		cell.field.kind = FIELD_NULL;
	else if (schema->dictionary != NULL)
	{
		__int128 code = field_integer(&cell.field, array, row);

		if (code < 0 || code >= array->dictionary->length)
			ereport(ERROR, errcode(ERRCODE_BAD_COPY_FILE_FORMAT),
					errmsg("a code is not in its dictionary"));
		return cell_at(schema->dictionary, array->dictionary, (int64) code);
	}
	return cell;
}

static Cell
child_at(Cell cell, int child, int64 row)
{
	return cell_at(cell.schema->children[child], cell.array->children[child], row);
}

static Cell
member_of(Cell cell, int child)
{
	return child_at(cell, child, cell.array->offset + cell.row);
}

/* Of an integer or a decimal of up to 256 bits, by long division. */
static void
append_digits(StringInfo text, Cell cell)
{
	int width = cell.field.width;
	const int8 *bytes =
		(const int8 *) cell.array->buffers[1] + (cell.array->offset + cell.row) * width;
	bool negative = cell.field.kind != FIELD_UNSIGNED && bytes[width - 1] < 0;
	uint32 limbs[DECIMAL_LIMBS];
	char digits[80];
	int count = 0;
	uint64 carry = 1;

	memset(limbs, negative ? 0xFF : 0, sizeof(limbs));
	memcpy(limbs, bytes, width);
	for (int i = 0; negative && i < DECIMAL_LIMBS; i++, carry >>= 32)
		limbs[i] = carry += (uint32) ~limbs[i];
	for (bool more = true; more; digits[count++] = (char) ('0' + carry))
	{
		more = false;
		carry = 0;
		for (int i = DECIMAL_LIMBS - 1; i >= 0; i--)
		{
			carry = carry << 32 | limbs[i];
			more |= (limbs[i] = carry / 10) != 0;
			carry %= 10;
		}
	}
	appendStringInfoString(text, negative ? "-" : "");
	for (int place = Max(count - 1, cell.field.scale); place >= 0; place--)
	{
		appendStringInfoChar(text, place < count ? digits[place] : '0');
		if (place == cell.field.scale && place > 0)
			appendStringInfoChar(text, '.');
	}
	if (cell.field.scale < 0)
		appendStringInfo(text, "e%d", -cell.field.scale);
}

static void
append_moment(StringInfo text, Cell cell)
{
	int64 stored = (int64) field_integer(&cell.field, cell.array, cell.row);
	int32 typmod;
	Oid type = field_natural_type(cell.schema, &typmod);
	int utc = 0;
	int64 moment;

	if (!field_moment(&cell.field, stored, &moment))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("%s out of range: %lld", format_type_be(type), (long long) stored));
	if (cell.field.kind == FIELD_DURATION)
		appendStringInfo(text, "%lld microseconds", (long long) moment);
	else
		appendStringInfoString(text, JsonEncodeDateTime(NULL, Int64GetDatum(moment), type, &utc));
}

static void
append_bytes(StringInfo text, Cell cell, bool in_hex)
{
	size_t length;
	const char *bytes = field_bytes(&cell.field, cell.array, cell.row, &length);

	if (cell.field.kind == FIELD_UUID)
		appendStringInfoString(
			text, DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(bytes))));
	else if (in_hex)
	{
		appendStringInfoString(text, "\\x");
		enlargeStringInfo(text, (int) Min(2 * length, PG_INT32_MAX));
		text->len += (int) hex_encode(bytes, length, text->data + text->len);
		text->data[text->len] = '\0';
	}
	else
	{
		int size = (int) Min(length, PG_INT32_MAX);
		const char *converted = pg_any_to_server(bytes, size, PG_UTF8);

		appendBinaryStringInfo(text, converted,
							   converted == bytes ? size : (int) strlen(converted));
	}
}

static char *
spell_plainly(Cell cell, bool is_binary)
{
	StringInfo text = makeStringInfo();
	FieldKind kind = cell.field.kind;

	if (kind == FIELD_NULL || kind >= FIELD_LIST)
		append_json(text, cell);
	else if (kind == FIELD_BOOLEAN)
		return field_integer(&cell.field, cell.array, cell.row) ? "true" : "false";
	else if (kind == FIELD_FLOAT && cell.field.width == 8)
		return double_to_shortest_decimal(field_real(&cell.field, cell.array, cell.row));
	else if (kind == FIELD_FLOAT)
		return float_to_shortest_decimal((float) field_real(&cell.field, cell.array, cell.row));
	else if (kind <= FIELD_DECIMAL)
		append_digits(text, cell);
	else if (kind <= FIELD_UUID)
		append_bytes(text, cell, is_binary);
	else
		append_moment(text, cell);
	return text->data;
}

/* As the key of an object, or as a value that JSON has no type for. */
static void
append_json_string(StringInfo text, Cell cell)
{
	escape_json(text, spell_plainly(cell, cell.field.kind == FIELD_BINARY));
}

static void
append_json_members(StringInfo text, Cell cell)
{
	bool is_struct = cell.field.kind == FIELD_STRUCT;
	int64 first = is_struct ? 0 : field_offset(&cell.field, cell.array, cell.row);
	int64 end = is_struct ? cell.schema->n_children : field_end(&cell.field, cell.array, cell.row);

	for (int64 i = first; i < end; i++)
	{
		Cell member = is_struct ? member_of(cell, (int) i) : child_at(cell, 0, i);

		appendStringInfoString(text, i > first ? ", " : "");
		if (is_struct)
		{
			const char *name = cell.schema->children[i]->name;

			escape_json(text, pg_any_to_server(name, (int) strlen(name), PG_UTF8));
		}
		else if (cell.field.kind == FIELD_MAP)
		{
			append_json_string(text, member_of(member, 0));
			member = member_of(member, 1);
		}
		appendStringInfoString(text, cell.field.kind != FIELD_LIST ? ": " : "");
		append_json(text, member);
	}
}

static void
append_json(StringInfo text, Cell cell)
{
	FieldKind kind = cell.field.kind;

	if (kind == FIELD_NULL)
		appendStringInfoString(text, "null");
	else if (kind >= FIELD_LIST)
	{
		appendStringInfoChar(text, kind == FIELD_LIST ? '[' : '{');
		append_json_members(text, cell);
		appendStringInfoChar(text, kind == FIELD_LIST ? ']' : '}');
	}
	else if (kind <= FIELD_DECIMAL || kind == FIELD_JSON ||
			 (kind == FIELD_FLOAT && isfinite(field_real(&cell.field, cell.array, cell.row))))
		appendStringInfoString(text, spell_plainly(cell, false));
	else
		append_json_string(text, cell);
}

static void
append_array(StringInfo text, Cell list, bool is_binary)
{
	int64 first = field_offset(&list.field, list.array, list.row);

	appendStringInfoChar(text, '{');
	for (int64 i = first; i < field_end(&list.field, list.array, list.row); i++)
	{
		Cell element = child_at(list, 0, i);

		appendStringInfoString(text, i > first ? "," : "");
		if (element.field.kind == FIELD_NULL)
			appendStringInfoString(text, "NULL");
		else if (element.field.kind == FIELD_LIST)
			append_array(text, element, is_binary);
		else
		{
			appendStringInfoChar(text, '"');
			for (const char *next = spell_plainly(element, is_binary); *next != '\0'; next++)
			{
				if (*next == '"' || *next == '\\')
					appendStringInfoChar(text, '\\');
				appendStringInfoChar(text, *next);
			}
			appendStringInfoChar(text, '"');
		}
	}
	appendStringInfoChar(text, '}');
}

char *
spell_value(const ArrowSchema *schema, const ArrowArray *array, int64 row, Style style)
{
	Cell cell = cell_at(schema, array, row);

	if (cell.field.kind == FIELD_NULL)
		return NULL;
	if (cell.field.kind != FIELD_LIST || !style.is_array)
		return spell_plainly(cell, style.is_binary);
	StringInfo text = makeStringInfo();

	append_array(text, cell, style.is_binary);
	return text->data;
}
