#include "kernels/ordering.h"

#include <math.h>

#include "kernels/decimal.h"

static int
compare_ints(const Ordering *ordering, const void *a, const void *b)
{
	int64_t x = *(const int64_t *) a;
	int64_t y = *(const int64_t *) b;

	return (x > y) - (x < y);
}

static int
compare_floats(const Ordering *ordering, const void *a, const void *b)
{
	double x = *(const double *) a;
	double y = *(const double *) b;

	return isnan(x) || isnan(y) ? !isnan(y) - !isnan(x) : (x > y) - (x < y);
}

static int
compare_decimals(const Ordering *ordering, const void *a, const void *b)
{
	return decimal_compare(*(const Decimal *) a, *(const Decimal *) b);
}

static int
compare_bytes(const Ordering *ordering, const void *a, const void *b)
{
	return string_compare(a, b);
}

const Ordering plain_orderings[] = {
	[ORDER_INT] = {.method = ORDER_INT, .compare = compare_ints},
	[ORDER_FLOAT] = {.method = ORDER_FLOAT, .compare = compare_floats},
	[ORDER_DECIMAL] = {.method = ORDER_DECIMAL, .compare = compare_decimals},
	[ORDER_BYTES] = {.method = ORDER_BYTES, .compare = compare_bytes}};
