/*
 * Sums, averages, variances and regressions of floats. A state takes its rows one by one and in
 * order, with PostgreSQL's roundings, so a single lane gives the digits of a serial stock plan.
 */
#include <math.h>

#include "exec/aggregate.h"

/* For the method of Youngs and Cramer, which does not lose the variance to a large mean. */
typedef struct Moments
{
	double count;
	double sum;
	double deviations; /* the sum of the squared distances from the mean */
} Moments;

/* An infinite result is an error unless an operand was infinite already. */
ALWAYS_INLINE double
checked(double result, double a, double b)
{
	if (__builtin_expect(isinf(result), 0) && !isinf(a) && !isinf(b))
		fail(SQLSTATE_OUT_OF_RANGE, "value out of range: overflow");
	return result;
}

ALWAYS_INLINE void
sum_add(const Accumulator *accumulator, char *states, double value, bool is_float4)
{
	double *sum = STATE_OF(double, accumulator, states);
	uint8_t *flag = aggregate_flag(accumulator, states);

	/* Only -0 leaves every first value as it is. */
	double before = *flag == FLAG_EMPTY ? -0.0 : *sum;

	*sum = checked(is_float4 ? (float) before + (float) value : before + value, before, value);
	*flag = FLAG_VALUE;
}

ALWAYS_INLINE void
sum_update_as(Accumulator accumulator, Feed feed, bool is_float4)
{
	const double *values = feed.arguments[0].values;

	for (int i = 0; i < feed.count; i++)
		sum_add(&accumulator, feed.states[i], values[i], is_float4);
}

static void
sum_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	if (accumulator->methods == &float4_sum_accumulator)
		sum_update_as(*accumulator, *feed, true);
	else
		sum_update_as(*accumulator, *feed, false);
}

static void
sum_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
			char *const *sources, int count)
{
	for (int i = 0; i < count; i++)
		if (*aggregate_flag(accumulator, sources[i]) != FLAG_EMPTY)
			sum_add(accumulator, targets[i], *STATE_OF(double, accumulator, sources[i]),
					accumulator->methods == &float4_sum_accumulator);
}

const AccumulatorMethods float4_sum_accumulator = {
	.size = sizeof(double), .has_flag = true, .update = sum_update, .combine = sum_combine};

const AccumulatorMethods float8_sum_accumulator = {
	.size = sizeof(double), .has_flag = true, .update = sum_update, .combine = sum_combine};

ALWAYS_INLINE void
moments_add(Moments *moments, double value)
{
	Moments before = *moments;
	Moments after = {before.count + 1, before.sum + value, isfinite(value) ? 0 : NAN};

	if (before.count > 0)
	{
		double distance = value * after.count - after.sum;

		after.deviations = before.deviations + distance * distance / (after.count * before.count);
		if (__builtin_expect(isinf(after.sum) || isinf(after.deviations), 0))
		{
			checked(INFINITY, before.sum, value);
			after.deviations = NAN;
		}
	}
	*moments = after;
}

static void
moments_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	const double *values = feed->arguments[0].values;

	for (int i = 0; i < feed->count; i++)
		moments_add(STATE_OF(Moments, accumulator, feed->states[i]), values[i]);
}

static Moments
moments_merged(Moments a, Moments b)
{
	if (a.count == 0 || b.count == 0)
		return a.count == 0 ? b : a;
	if (b.count == 1)
	{
		/* A window's running frame grows by single rows, and should round as they do. */
		moments_add(&a, b.sum);
		return a;
	}

	double count = a.count + b.count;
	double sum = checked(a.sum + b.sum, a.sum, b.sum);
	double gap = a.sum / a.count - b.sum / b.count;
	double deviations = a.deviations + b.deviations + a.count * b.count * gap * gap / count;

	return (Moments){count, sum, checked(deviations, a.deviations, b.deviations)};
}

static void
moments_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
				char *const *sources, int count)
{
	for (int i = 0; i < count; i++)
	{
		Moments *target = STATE_OF(Moments, accumulator, targets[i]);

		*target = moments_merged(*target, *STATE_OF(Moments, accumulator, sources[i]));
	}
}

const AccumulatorMethods moments_accumulator = {
	.size = sizeof(Moments), .update = moments_update, .combine = moments_combine};

void
finish_float_average(const Finishing *finishing)
{
	double *averages = finishing->values;

	for (int i = 0; i < finishing->count; i++)
	{
		const Moments *moments = STATE_OF(Moments, finishing->call->main, finishing->states[i]);

		finishing->nulls[i] = moments->count == 0;
		averages[i] = moments->sum / moments->count;
	}
}

void
finish_float_variance(const Finishing *finishing)
{
	double *variances = finishing->values;

	for (int i = 0; i < finishing->count; i++)
	{
		const Moments *moments = STATE_OF(Moments, finishing->call->main, finishing->states[i]);
		double freedom = moments->count - finishing->call->of_sample;
		double variance = moments->deviations / freedom;

		finishing->nulls[i] = freedom <= 0;
		variances[i] = finishing->call->takes_root ? sqrt(variance) : variance;
	}
}

typedef struct Axis
{
	double sum;
	double deviations;
} Axis;

typedef struct Regression
{
	double count;
	Axis x;
	Axis y;
	double products; /* the sum of the products of both distances from the means */
} Regression;

/* A sum of squares or products that an infinite input has made infinite is not a number. */
ALWAYS_INLINE double
spread(double result, bool has_infinite_input)
{
	if (__builtin_expect(!isinf(result), 1))
		return result;
	checked(result, has_infinite_input ? INFINITY : 0, 0);
	return NAN;
}

ALWAYS_INLINE void
regression_add(Regression *state, double x, double y)
{
	Regression before = *state;
	Regression after = {before.count + 1,
						{checked(before.x.sum + x, before.x.sum, x), isfinite(x) ? 0 : NAN},
						{checked(before.y.sum + y, before.y.sum, y), isfinite(y) ? 0 : NAN},
						isfinite(x) && isfinite(y) ? 0 : NAN};

	if (before.count > 0)
	{
		double weight = 1 / (after.count * before.count);
		double dx = x * after.count - after.x.sum;
		double dy = y * after.count - after.y.sum;

		after.x.deviations = spread(before.x.deviations + dx * dx * weight, isinf(after.x.sum));
		after.y.deviations = spread(before.y.deviations + dy * dy * weight, isinf(after.y.sum));
		after.products =
			spread(before.products + dx * dy * weight, isinf(after.x.sum) || isinf(after.y.sum));
	}
	*state = after;
}

/* SQL gives y first. */
static void
regression_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	const double *ys = feed->arguments[0].values;
	const double *xs = feed->arguments[1].values;
	const uint8_t *nulls = feed->arguments[1].nulls;

	for (int i = 0; i < feed->count; i++)
		if (nulls == NULL || !nulls[i])
			regression_add(STATE_OF(Regression, accumulator, feed->states[i]), xs[i], ys[i]);
}

static Axis
axis_merged(double a_count, Axis a, double b_count, Axis b)
{
	Moments merged = moments_merged((Moments){a_count, a.sum, a.deviations},
									(Moments){b_count, b.sum, b.deviations});

	return (Axis){merged.sum, merged.deviations};
}

static Regression
regression_merged(Regression a, Regression b)
{
	if (a.count == 0 || b.count == 0)
		return a.count == 0 ? b : a;
	if (b.count == 1)
	{
		regression_add(&a, b.x.sum, b.y.sum);
		return a;
	}

	double count = a.count + b.count;
	double x_gap = a.x.sum / a.count - b.x.sum / b.count;
	double y_gap = a.y.sum / a.count - b.y.sum / b.count;
	double products = a.products + b.products + a.count * b.count * x_gap * y_gap / count;

	return (Regression){count, axis_merged(a.count, a.x, b.count, b.x),
						axis_merged(a.count, a.y, b.count, b.y),
						checked(products, a.products, b.products)};
}

static void
regression_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
				   char *const *sources, int count)
{
	for (int i = 0; i < count; i++)
	{
		Regression *target = STATE_OF(Regression, accumulator, targets[i]);

		*target = regression_merged(*target, *STATE_OF(Regression, accumulator, sources[i]));
	}
}

const AccumulatorMethods regression_accumulator = {
	.size = sizeof(Regression), .update = regression_update, .combine = regression_combine};
