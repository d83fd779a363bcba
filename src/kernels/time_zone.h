/* A time zone's offsets, in a form that any thread may read. All are in microseconds. */
#ifndef LASER_KERNELS_TIME_ZONE_H
#define LASER_KERNELS_TIME_ZONE_H

#include "kernels/vector.h"

#define MICROSECONDS_PER_DAY INT64_C(86400000000)

typedef struct ZonePeriod
{
	int64_t start;  /* a timestamptz */
	int64_t offset; /* local time less UTC */
} ZonePeriod;

/* Time is cut into stretches of 25 days, most of which lie within one period. */
#define STRETCH_BITS 41
#define MOST_STRETCHES 3000

/* The last period only marks the end of what is known. */
typedef struct TimeZone
{
	uint16_t stretch_periods[MOST_STRETCHES]; /* the period in which each begins */
	int period_count;
	ZonePeriod periods[];
} TimeZone;

/* NULL if the instant is outside the known periods. */
ALWAYS_INLINE const ZonePeriod *
zone_period(const TimeZone *zone, int64_t instant)
{
	if (instant < zone->periods[0].start || instant >= zone->periods[zone->period_count - 1].start)
		return NULL;

	const ZonePeriod *period =
		&zone->periods[zone->stretch_periods[(instant - zone->periods[0].start) >> STRETCH_BITS]];

	while (period[1].start <= instant)
		period++;
	return period;
}

/* These two leave the time as it is if `zone` is NULL, and return false if they do not know. */
ALWAYS_INLINE bool
zone_to_local(const TimeZone *zone, int64_t *time)
{
	const ZonePeriod *period = zone != NULL ? zone_period(zone, *time) : NULL;

	if (period != NULL)
		*time += period->offset;
	return period != NULL || zone == NULL;
}

/* A local time that a change of the clocks skips or repeats is not known. */
ALWAYS_INLINE bool
zone_to_instant(const TimeZone *zone, int64_t *time)
{
	if (zone == NULL)
		return true;

	const ZonePeriod *before = zone_period(zone, *time - MICROSECONDS_PER_DAY);

	if (before == NULL)
		return false;

	const ZonePeriod *after = before + 1;
	int64_t if_before = *time - before->offset;
	int64_t if_after = *time - after->offset;
	bool is_before = if_before < after->start && if_after < after->start;

	*time = is_before ? if_before : if_after;
	return is_before || (if_before > after->start && if_after >= after->start &&
						 after != &zone->periods[zone->period_count - 1]);
}

#endif
