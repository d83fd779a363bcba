/* Between PostgreSQL's Datums and laser's values. */
#ifndef LASER_BRIDGE_DATUM_H
#define LASER_BRIDGE_DATUM_H

#include "kernels/vector.h"
#include "runtime/arena.h"

/* How one SQL type is converted. A domain is treated as its base type. */
typedef struct ValueType
{
	ValueKind kind;
	int16 length; /* pg_type.typlen */
	bool by_value;
} ValueType;

ValueType value_type_of(Oid type);

/* Detoasts and flattens. Whatever the result points to is copied to `arena`. */
Value value_from_datum(ValueType type, Datum datum, Arena *arena);

/* `value` points to a word or a ByteString. A by-reference result is palloc'd. */
Datum value_to_datum(ValueType type, const void *value);

/* A pool that is destroyed when `context` is reset or deleted. */
MemoryPool *pool_create_in(MemoryContext context, size_t limit);

#endif
