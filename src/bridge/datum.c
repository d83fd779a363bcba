#include "postgres.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "bridge/datum.h"
#include "kernels/decimal.h"

ValueType
value_type_of(Oid type)
{
	ValueType result;

	get_typlenbyval(type, &result.length, &result.by_value);
	switch (getBaseType(type))
	{
		case FLOAT4OID:
		case FLOAT8OID:
			result.kind = VALUE_FLOAT;
			break;
		case NUMERICOID:
			result.kind = VALUE_NUMERIC;
			break;
		default:
			result.kind = result.by_value ? VALUE_INT : VALUE_BYTES;
	}
	return result;
}

static ByteString
copy_string(const char *bytes, size_t length, Arena *arena)
{
	if (length > STRING_INLINE_LENGTH)
		bytes = arena_copy(arena, bytes, length);
	return string_make(bytes, (uint32_t) length);
}

static Value
value_from_varlena(ValueKind kind, Datum datum, Arena *arena)
{
	struct varlena *plain = PG_DETOAST_DATUM_PACKED(datum);
	Value value = {0};

	if (kind == VALUE_NUMERIC)
		value.word = decimal_from_payload(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain), arena);
	else
		value.string = copy_string(VARDATA_ANY(plain), VARSIZE_ANY_EXHDR(plain), arena);
	if ((Pointer) plain != DatumGetPointer(datum))
		pfree(plain);
	return value;
}

Value
value_from_datum(ValueType type, Datum datum, Arena *arena)
{
	if (type.kind == VALUE_INT)
	{
		int unused_bits = 64 - 8 * type.length;

		return (Value){.word = (int64) (datum << unused_bits) >> unused_bits};
	}
	if (type.kind == VALUE_FLOAT)
		return (Value){.real = type.length == 4 ? DatumGetFloat4(datum) : DatumGetFloat8(datum)};
	if (type.length == -1)
		return value_from_varlena(type.kind, datum, arena);

	const char *image = DatumGetPointer(datum);
	size_t length = type.length > 0 ? (size_t) type.length : strlen(image) + 1;

	return (Value){.string = copy_string(image, length, arena)};
}

static Datum
make_varlena(const char *payload, size_t length)
{
	struct varlena *result = palloc(VARHDRSZ + length);

	SET_VARSIZE(result, VARHDRSZ + length);
	memcpy(VARDATA(result), payload, length);
	return PointerGetDatum(result);
}

static Datum
decimal_to_datum(Decimal value)
{
	char room[DECIMAL_PAYLOAD_ROOM];
	size_t length;
	const char *payload = decimal_to_payload(value, room, &length);

	return make_varlena(payload, length);
}

Datum
value_to_datum(ValueType type, const void *value)
{
	if (type.kind == VALUE_INT)
		return Int64GetDatum(*(const int64 *) value);
	if (type.kind == VALUE_NUMERIC)
		return decimal_to_datum(*(const Decimal *) value);
	if (type.kind == VALUE_FLOAT)
	{
		double real = *(const double *) value;

		return type.length == 4 ? Float4GetDatum((float4) real) : Float8GetDatum(real);
	}

	const ByteString *string = value;

	if (type.length == -1)
		return make_varlena(string_bytes(string), string->length);
	return PointerGetDatum(memcpy(palloc(string->length), string_bytes(string), string->length));
}

static void
destroy_pool(void *pool)
{
	pool_destroy(pool);
}

MemoryPool *
pool_create_in(MemoryContext context, size_t limit)
{
	MemoryContextCallback *callback = MemoryContextAlloc(context, sizeof(*callback));

	callback->func = destroy_pool;
	callback->arg = pool_create(limit);
	MemoryContextRegisterResetCallback(context, callback);
	return callback->arg;
}

static Decimal
compute_numeric(DecimalOperation operation, Decimal a, Decimal b, Arena *arena)
{
	static const PGFunction functions[] = {[DECIMAL_ADD] = numeric_add,
										   [DECIMAL_SUBTRACT] = numeric_sub,
										   [DECIMAL_MULTIPLY] = numeric_mul,
										   [DECIMAL_DIVIDE] = numeric_div,
										   [DECIMAL_MODULO] = numeric_mod};
	Datum left = decimal_to_datum(a);
	Datum right = decimal_to_datum(b);
	Datum result = DirectFunctionCall2(functions[operation], left, right);
	Decimal value = value_from_varlena(VALUE_NUMERIC, result, arena).word;

	pfree(DatumGetPointer(left));
	pfree(DatumGetPointer(right));
	pfree(DatumGetPointer(result));
	return value;
}

__attribute__((constructor)) static void
provide_numeric_arithmetic(void)
{
	decimal_compute_in_server = compute_numeric;
}
