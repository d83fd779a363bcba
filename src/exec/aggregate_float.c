/*
 * Sums, averages and variances of floats. A state takes its rows one by one and in order, with
 * PostgreSQL's roundings, so a single lane gives the digits of a serial stock plan.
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
