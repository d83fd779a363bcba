/* A type's ascending order under one collation, for sorts and for min and max. */
#ifndef LASER_KERNELS_ORDERING_H
#define LASER_KERNELS_ORDERING_H

#include "kernels/vector.h"

typedef enum OrderingMethod
{
	ORDER_INT,     /* signed words */
	ORDER_FLOAT,   /* doubles, with NaN last and -0 equal to 0 */
	ORDER_DECIMAL, /* decimal_compare() */
	ORDER_BYTES,   /* memcmp(), the shorter first */
	ORDER_CUSTOM   /* only `compare` knows */
} OrderingMethod;

typedef struct Ordering
{
	OrderingMethod method;
	bool needs_backend; /* `compare` calls PostgreSQL, so use it inside on_backend() */

	/* Set for every method. The operands point to words or ByteStrings, and are not NULL values. */
	int (*compare)(const struct Ordering *ordering, const void *a, const void *b);

	/*
	 * Optional, for ORDER_CUSTOM. Of two values with unequal prefixes the one with the lesser comes
	 * first. False if this value has none: it then has to be compared with all others.
	 */
	bool (*prefix)(const struct Ordering *ordering, const void *value, uint64_t *result);
} Ordering;

/* ORDER_BYTES. */
ALWAYS_INLINE int
string_compare(const ByteString *a, const ByteString *b)
{
	int order = memcmp(a->prefix, b->prefix, sizeof(a->prefix));

	if (order == 0)
		order =
			memcmp(string_bytes(a), string_bytes(b), a->length < b->length ? a->length : b->length);
	return order != 0 ? order : (a->length > b->length) - (a->length < b->length);
}

/* Indexed by any method but ORDER_CUSTOM. */
extern const Ordering plain_orderings[];

#endif
