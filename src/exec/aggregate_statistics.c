/* Averages and variances of integers and numerics, from exact sums. */
#include <math.h>

#include "exec/aggregate.h"
#include "runtime/crew.h"

/* Up to here a double's estimate of a root is close enough for try_square_root(). */
#define LARGEST_QUICK_ROOT 0x1p84

typedef struct RootRequest
{
	const Finishing *finishing;
	Decimal value;
} RootRequest;

static Decimal
compute(const Finishing *finishing, DecimalOperation operation, Decimal a, Decimal b)
{
	return aggregate_compute(finishing->lane, operation, a, b, &finishing->lane->results);
}

static void
finish_one_average(void *argument, int row)
{
	const Finishing *finishing = argument;
	const char *states = finishing->states[row];
	Decimal *average = (Decimal *) finishing->values + row;

	if (sum_read(finishing->call->main, finishing->lane, states, average))
		*average = compute(finishing, DECIMAL_DIVIDE, *average,
						   decimal_inline(aggregate_value_count(finishing->call, states), 0));
	else
		finishing->nulls[row] = true;
}

void
finish_numeric_average(const Finishing *finishing)
{
	aggregate_each_row(finishing->lane, finishing->count, finish_one_average, (void *) finishing);
}

/*
 * The root's digits are the integer nearest to the root of digits * 10^scale. That product may
 * pass 128 bits, but its distance from the square of a good estimate does not, so arithmetic that
 * wraps still gets the distance right.
 */
static bool
try_square_root(Decimal value, Arena *arena, Decimal *result)
{
	__int128 digits;
	int scale;

	if (!decimal_to_wide(value, &digits, &scale))
		return false;

	double estimate = sqrt((double) digits * pow(10, scale));

	if (!(estimate >= 1 && estimate < LARGEST_QUICK_ROOT))
		return false;

	unsigned __int128 square = (unsigned __int128) digits;
	__int128 root = (__int128) estimate;

	for (int i = 0; i < scale; i++)
		square *= 10;
	for (;;)
	{
		__int128 excess = (__int128) (square - (unsigned __int128) root * (unsigned __int128) root);

		if (excess > -root && excess <= root)
			break;

		__int128 step = (__int128) ((double) excess / (2 * (double) root));

		root += step != 0 ? step : excess > 0 ? 1 : -1;
	}
	*result = decimal_from_wide(root, scale, arena);
	return true;
}

static void
root_on_backend(void *argument)
{
	RootRequest *request = argument;
	const Finishing *finishing = request->finishing;

	request->value = finishing->call->square_root(request->value, &finishing->lane->results);
}

static Decimal
square_root(const Finishing *finishing, Decimal value)
{
	RootRequest request = {finishing, value};

	if (!try_square_root(value, &finishing->lane->results, &request.value))
	{
		finishing->lane->met_backend = true;
		on_backend(root_on_backend, &request);
	}
	return request.value;
}

/* An infinite input makes both products infinite, and so the variance NaN, as it should be. */
static Decimal
variance_of(const Finishing *finishing, const char *states, int64_t count)
{
	const AggregateCall *call = finishing->call;
	Decimal zero = decimal_inline(0, 0);
	Decimal n = decimal_inline(count, 0);
	Decimal sum;
	Decimal squares;

	sum_read(call->main, finishing->lane, states, &sum);
	sum_read(call->squares, finishing->lane, states, &squares);

	Decimal spread =
		compute(finishing, DECIMAL_SUBTRACT, compute(finishing, DECIMAL_MULTIPLY, n, squares),
				compute(finishing, DECIMAL_MULTIPLY, sum, sum));

	if (decimal_compare(spread, zero) <= 0)
		return zero;

	Decimal divisor =
		compute(finishing, DECIMAL_MULTIPLY, n, decimal_inline(count - call->of_sample, 0));
	Decimal variance = compute(finishing, DECIMAL_DIVIDE, spread, divisor);

	return call->takes_root ? square_root(finishing, variance) : variance;
}

static void
finish_one_variance(void *argument, int row)
{
	const Finishing *finishing = argument;
	int64_t count = aggregate_value_count(finishing->call, finishing->states[row]);

	if (count > finishing->call->of_sample)
		((Decimal *) finishing->values)[row] =
			variance_of(finishing, finishing->states[row], count);
	else
		finishing->nulls[row] = true;
}

void
finish_numeric_variance(const Finishing *finishing)
{
	aggregate_each_row(finishing->lane, finishing->count, finish_one_variance, (void *) finishing);
}
