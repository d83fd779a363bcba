#include "postgres.h"

#include "access/htup_details.h"
#include "utils/datum.h"

#include "bridge/datum.h"
#include "bridge/heap_tuples.h"
#include "kernels/decimal.h"

#define NOT_WANTED (-1)

typedef struct Field
{
	int16 length;
	uint16 alignment;
	int column;
	const char *missing; /* the bytes for tuples that are older than the field; NULL for NULL */
} Field;

struct TupleFormat
{
	int column_count;
	ValueType *types;
	int field_count; /* up to the last that is wanted */
	Field fields[FLEXIBLE_ARRAY_MEMBER];
};

/* The rows of a batch whose values are compressed, or lie in the TOAST table. */
typedef struct Toasted
{
	ValueType type;
	const char *const *places;
	const uint16 *rows;
	uint16 picks[BATCH_CAPACITY];
	int count;
	char *values;
	Arena *arena;
} Toasted;

static const char *
missing_bytes(TupleDesc descriptor, int index)
{
	Form_pg_attribute attribute = TupleDescAttr(descriptor, index);
	bool is_null;
	Datum value = getmissingattr(descriptor, index + 1, &is_null);

	if (is_null)
		return NULL;
	size_t size = datumGetSize(value, attribute->attbyval, attribute->attlen);
	char *bytes = palloc0(size + POOL_ALIGNMENT);

	if (attribute->attbyval)
		store_att_byval(bytes, value, attribute->attlen);
	else
		memcpy(bytes, DatumGetPointer(value), size);
	return bytes;
}

TupleFormat *
tuple_format(TupleDesc descriptor, int column_count, const AttrNumber *attributes)
{
	TupleFormat *format =
		palloc0(offsetof(TupleFormat, fields) + descriptor->natts * sizeof(Field));

	format->column_count = column_count;
	format->types = palloc(column_count * sizeof(ValueType));
	for (int i = 0; i < descriptor->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(descriptor, i);

		format->fields[i] =
			(Field){attribute->attlen, (uint16) att_align_nominal(1, attribute->attalign),
					NOT_WANTED, NULL};
	}
	for (int column = 0; column < column_count; column++)
	{
		int index = attributes[column] - 1;

		format->fields[index].column = column;
		format->fields[index].missing = missing_bytes(descriptor, index);
		format->types[column] = value_type_of(TupleDescAttr(descriptor, index)->atttypid);
		format->field_count = Max(format->field_count, attributes[column]);
	}
	return format;
}

static void
detoast_values(void *argument)
{
	Toasted *toasted = argument;
	size_t width = value_width(toasted->type.kind);

	for (int i = 0; i < toasted->count; i++)
	{
		int pick = toasted->picks[i];
		Value value = value_from_datum(
			toasted->type, PointerGetDatum(toasted->places[toasted->rows[pick]]), toasted->arena);

		memcpy(toasted->values + pick * width, &value, width);
	}
}

static void
read_varlenas(Toasted *toasted, int count)
{
	for (int i = 0; i < count; i++)
	{
		const char *place = toasted->places[toasted->rows[i]];
		Decimal *decimal = (Decimal *) toasted->values + i;

		if (place == NULL)
			memset(toasted->values + i * value_width(toasted->type.kind), 0,
				   value_width(toasted->type.kind));
		else if (VARATT_IS_EXTERNAL(place) || VARATT_IS_COMPRESSED(place))
			toasted->picks[toasted->count++] = (uint16) i;
		else if (toasted->type.kind == VALUE_BYTES)
			((ByteString *) toasted->values)[i] =
				string_make(VARDATA_ANY(place), VARSIZE_ANY_EXHDR(place));
		else if (!decimal_try_from_payload(VARDATA_ANY(place), VARSIZE_ANY_EXHDR(place), decimal))
			*decimal =
				decimal_from_payload(VARDATA_ANY(place), VARSIZE_ANY_EXHDR(place), toasted->arena);
	}
	if (toasted->count > 0)
		on_backend(detoast_values, toasted);
}

ALWAYS_INLINE void
read_integers(const char *const *places, const uint16 *rows, int count, int length, int64 *words)
{
	static const int64 zero;

	for (int i = 0; i < count; i++)
	{
		const void *place = places[rows[i]] != NULL ? places[rows[i]] : (const void *) &zero;

		words[i] = length == 8   ? *(const int64 *) place
				   : length == 4 ? *(const int32 *) place
				   : length == 2 ? *(const int16 *) place
								 : *(const int8 *) place;
	}
}

static void
read_fields(const MorselColumn *column, const uint16 *rows, int count, void *values, Arena *arena)
{
	ValueType type = *(const ValueType *) column->field_type;
	const char *const *places = column->flat.values;

	if (type.length == -1)
		read_varlenas(&(Toasted){type, places, rows, .values = values, .arena = arena}, count);
	else if (!type.by_value)
		for (int i = 0; i < count; i++)
			((ByteString *) values)[i] =
				string_make(places[rows[i]], places[rows[i]] != NULL ? type.length : 0);
	else if (type.length == 4 && type.kind == VALUE_FLOAT)
		for (int i = 0; i < count; i++)
			((double *) values)[i] = places[rows[i]] != NULL ? *(const float *) places[rows[i]] : 0;
	else if (type.length == 4)
		read_integers(places, rows, count, 4, values);
	else
		read_integers(places, rows, count, type.length, values);
}

ALWAYS_INLINE void
set_place(Morsel *morsel, int column, uint32 row, const char *place)
{
	Vector *flat = &morsel->columns[column].flat;

	((const char **) flat->values)[row] = place;
	if (place != NULL)
		return;
	if (flat->nulls == NULL)
		flat->nulls = arena_alloc_zero(&morsel->arena, morsel->row_count);
	((uint8 *) flat->nulls)[row] = 1;
}

/* A varlena with a short header is not aligned, and is told from padding by not being zero. */
ALWAYS_INLINE const char *
step_over(const Field *field, const char **at)
{
	const char *place = *at;

	if (field->length < 0 && likely(VARATT_IS_1B(place) && !VARATT_IS_1B_E(place)))
	{
		*at += VARSIZE_1B(place);
		return place;
	}
	if (field->length > 0 || *place == 0)
		place = (const char *) TYPEALIGN(field->alignment, place);
	*at = place + (field->length > 0 ? (size_t) field->length : VARSIZE_ANY(place));
	return place;
}

static void
locate_in_tuple(const TupleFormat *format, HeapTupleHeader tuple, Morsel *morsel, uint32 row)
{
	const char *at = (const char *) tuple + tuple->t_hoff;
	bool has_nulls = tuple->t_infomask & HEAP_HASNULL;

	for (int i = 0; i < format->field_count; i++)
	{
		const Field *field = &format->fields[i];
		const char *place = i >= (int) HeapTupleHeaderGetNatts(tuple)   ? field->missing
							: has_nulls && att_isnull(i, tuple->t_bits) ? NULL
																		: step_over(field, &at);

		if (field->column != NOT_WANTED)
			set_place(morsel, field->column, row, place);
	}
}

/*
 * For tuples that have all fields. It goes field by field: within one tuple each step has to wait
 * for the one before, but the steps of different tuples overlap.
 */
static void
locate_in_whole_tuples(const TupleFormat *format, const char **at, int count, Morsel *morsel,
					   uint32 first_row)
{
	const char *unwanted[MaxHeapTuplesPerPage];

	for (int i = 0; i < format->field_count; i++)
	{
		const Field field = format->fields[i];
		const char **places =
			field.column == NOT_WANTED
				? unwanted
				: (const char **) morsel->columns[field.column].flat.values + first_row;

		if (field.length < 0)
			for (int tuple = 0; tuple < count; tuple++)
				places[tuple] = step_over(&field, &at[tuple]);
		else
			for (int tuple = 0; tuple < count; tuple++)
			{
				places[tuple] = (const char *) TYPEALIGN(field.alignment, at[tuple]);
				at[tuple] = places[tuple] + field.length;
			}
	}
}

static void
locate_in_page(const TupleFormat *format, const TuplePage *page, const TuplePage *next,
			   Morsel *morsel, uint32 first_row)
{
	const char *at[MaxHeapTuplesPerPage];
	bool are_whole = true;

	for (int i = 0; i < page->count; i++)
	{
		HeapTupleHeader tuple = (HeapTupleHeader) (page->bytes + page->places[i]);

		if (i < next->count)
		{
			__builtin_prefetch(next->bytes + next->places[i] +
							   offsetof(HeapTupleHeaderData, t_infomask2));
			__builtin_prefetch(next->bytes + next->places[i] + POOL_ALIGNMENT +
							   SizeofHeapTupleHeader);
		}
		at[i] = (const char *) tuple + tuple->t_hoff;
		are_whole &= !(tuple->t_infomask & HEAP_HASNULL) &&
					 (int) HeapTupleHeaderGetNatts(tuple) >= format->field_count;
	}
	if (are_whole)
		locate_in_whole_tuples(format, at, page->count, morsel, first_row);
	else
		for (int i = 0; i < page->count; i++)
			locate_in_tuple(format, (HeapTupleHeader) (page->bytes + page->places[i]), morsel,
							first_row + i);
}

void
tuples_locate(const TupleFormat *format, const TuplePage *pages, int page_count, Morsel *morsel)
{
	uint32 row = 0;

	for (int i = 0; i < format->column_count; i++)
		morsel->columns[i] = (MorselColumn){
			.form = COLUMN_LOCATED,
			.flat.values = arena_alloc(&morsel->arena, morsel->row_count * sizeof(char *)),
			.read_fields = read_fields,
			.field_type = &format->types[i],
		};
	for (int i = 0; i < page_count && format->column_count > 0; row += pages[i++].count)
		locate_in_page(format, &pages[i], &pages[Min(i + 1, page_count - 1)], morsel, row);
}
