/*
 * Dates count days, and timestamps microseconds, from the start of 2000. These kernels work from
 * the year 1 to about 100000, where nothing overflows, and defer the rest and the infinities.
 */
#include <stdlib.h>

#include "kernels/decimal.h"
#include "kernels/functions.h"
#include "kernels/operators.h"
#include "kernels/time_zone.h"

#define SECOND INT64_C(1000000)
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY MICROSECONDS_PER_DAY

#define FIRST_DAY (-730112) /* 0001-01-08, so that its ISO week lies in the year 1 too */
#define LAST_DAY 36000000
#define UNIX_EPOCH_DAYS 10957

/* Counted from 1 March of the year 0, leap days fall at the ends of years and of 400-year eras. */
#define MARCH_ZERO_DAYS 730425
#define DAYS_PER_ERA 146097

/* The first day that is a date, and the first that no timestamp reaches. */
#define FIRST_VALID_DAY (-2451545)
#define TIMESTAMP_END_DAY 106751983

typedef struct CivilDate
{
	int year;
	int month;
	int day;
} CivilDate;

/* PostgreSQL's Interval. */
typedef struct Period
{
	int64_t time;
	int32_t days;
	int32_t months;
} Period;

ALWAYS_INLINE bool
is_usual_date(int64_t date)
{
	return date >= FIRST_DAY && date < LAST_DAY;
}

ALWAYS_INLINE bool
is_usual_time(int64_t time)
{
	return time >= FIRST_DAY * DAY && time < LAST_DAY * DAY;
}

ALWAYS_INLINE int64_t
floor_to(int64_t time, int64_t unit)
{
	int64_t rest = time % unit;

	return time - rest - (rest < 0 ? unit : 0);
}

ALWAYS_INLINE int
date_of(int64_t time)
{
	return (int) ((uint64_t) (time + MARCH_ZERO_DAYS * DAY) / DAY) - MARCH_ZERO_DAYS;
}

ALWAYS_INLINE CivilDate
to_civil(int date)
{
	uint32_t quarters = 4 * (uint32_t) (date + MARCH_ZERO_DAYS) + 3;
	uint32_t in_century = quarters % DAYS_PER_ERA | 3;
	uint32_t day_of_year = in_century % 1461 / 4;
	uint32_t month = (5 * day_of_year + 2) / 153;
	bool is_next_year = month >= 10;

	return (CivilDate){(int) (quarters / DAYS_PER_ERA * 100 + in_century / 1461) + is_next_year,
					   (int) month + (is_next_year ? -9 : 3),
					   (int) (day_of_year - (153 * month + 2) / 5) + 1};
}

/* The month may be 13. */
ALWAYS_INLINE int
first_of_month(int year, int month)
{
	year -= month < 3;
	month += month < 3 ? 9 : -3;
	return 365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 -
		   MARCH_ZERO_DAYS;
}

ALWAYS_INLINE int
days_since_monday(int date)
{
	return (date + MARCH_ZERO_DAYS + 2) % 7;
}

ALWAYS_INLINE int64_t
field_of_date(TimeField field, int date)
{
	/* An ISO week belongs to the year of its Thursday. */
	if (field == FIELD_WEEK || field == FIELD_ISO_YEAR)
		date += 3 - days_since_monday(date);

	CivilDate civil = to_civil(date);

	switch (field)
	{
		case FIELD_DAY:
			return civil.day;
		case FIELD_WEEK:
			return (date - first_of_month(civil.year, 1)) / 7 + 1;
		case FIELD_MONTH:
			return civil.month;
		case FIELD_QUARTER:
			return (civil.month + 2) / 3;
		case FIELD_DECADE:
			return civil.year / 10;
		case FIELD_CENTURY:
			return (civil.year + 99) / 100;
		case FIELD_DAY_OF_WEEK:
			return (days_since_monday(date) + 1) % 7;
		case FIELD_ISO_DAY_OF_WEEK:
			return days_since_monday(date) + 1;
		case FIELD_DAY_OF_YEAR:
			return date - first_of_month(civil.year, 1) + 1;
		case FIELD_EPOCH:
			return (date + UNIX_EPOCH_DAYS) * (DAY / SECOND);
		default:
			return civil.year;
	}
}

ROW_KERNEL(date_field, Decimal)
{
	int64_t date = word_at(call, 1, row);

	if (!is_usual_date(date))
		return false;
	*result = decimal_inline(field_of_date(call->option, (int) date), 0);
	return true;
}

/* In microseconds for the fields that have a fraction. */
ALWAYS_INLINE bool
field_of_time(const KernelCall *call, int row, int64_t *result)
{
	TimeField field = call->option;
	int64_t time = word_at(call, 1, row);

	if (field != FIELD_EPOCH && !zone_to_local(call->data, &time))
		return false;
	if (!is_usual_time(time))
		return false;

	int64_t in_day = time - date_of(time) * DAY;

	*result = field == FIELD_EPOCH    ? time + UNIX_EPOCH_DAYS * DAY
			  : field <= FIELD_SECOND ? in_day % MINUTE
			  : field == FIELD_MINUTE ? in_day / MINUTE % 60
			  : field == FIELD_HOUR   ? in_day / HOUR
									  : field_of_date(field, date_of(time));
	return true;
}

int
time_field_scale(TimeField field)
{
	return field == FIELD_SECOND || field == FIELD_EPOCH ? 6 : field == FIELD_MILLISECOND ? 3 : 0;
}

ROW_KERNEL(timestamp_field, Decimal)
{
	int64_t digits;

	if (!field_of_time(call, row, &digits))
		return false;
	*result = decimal_inline(digits, time_field_scale(call->option));
	return llabs(digits) <= DECIMAL_MAX_DIGITS;
}

ROW_KERNEL(timestamp_float_field, double)
{
	int64_t value;

	if (!field_of_time(call, row, &value))
		return false;

	/* PostgreSQL adds the fraction to the whole seconds, which rounds twice. */
	int64_t seconds = value / SECOND;
	double fraction = (double) (value % SECOND);

	*result = call->option == FIELD_EPOCH         ? (double) value / 1e6
			  : call->option == FIELD_SECOND      ? (double) seconds + fraction / 1e6
			  : call->option == FIELD_MILLISECOND ? (double) seconds * 1e3 + fraction / 1e3
												  : (double) value;
	return true;
}

ALWAYS_INLINE int
truncate_date(TimeField field, int date)
{
	if (field <= FIELD_WEEK)
		return field == FIELD_DAY ? date : date - days_since_monday(date);

	CivilDate civil = to_civil(date);

	if (field <= FIELD_QUARTER)
		return first_of_month(civil.year,
							  civil.month - (field == FIELD_QUARTER ? (civil.month - 1) % 3 : 0));
	return first_of_month(civil.year - (field == FIELD_DECADE    ? civil.year % 10
										: field == FIELD_CENTURY ? (civil.year - 1) % 100
																 : 0),
						  1);
}

ROW_KERNEL(timestamp_truncate, int64_t)
{
	TimeField field = call->option;
	int64_t time = word_at(call, 1, row);
	int64_t local = time;

	if (!zone_to_local(call->data, &local) || !is_usual_time(local))
		return false;
	if (field >= FIELD_DAY)
	{
		*result = truncate_date(field, date_of(local)) * DAY;
		return is_usual_time(*result) && zone_to_instant(call->data, result);
	}

	/* Within a day the offset is kept, even where the clocks change. */
	*result = time - local +
			  (field == FIELD_HOUR          ? floor_to(local, HOUR)
			   : field == FIELD_MINUTE      ? floor_to(local, MINUTE)
			   : field == FIELD_SECOND      ? floor_to(local, SECOND)
			   : field == FIELD_MILLISECOND ? floor_to(local, 1000)
											: local);
	return true;
}

/* False for an interval so long that sums with it could overflow. */
ALWAYS_INLINE bool
period_at(const KernelCall *call, int operand, int row, Period *period)
{
	memcpy(period, string_at(call, operand, row)->pointer, sizeof(*period));
	return fits_bits(period->time, 60) && fits_bits(period->days, 24) &&
		   fits_bits(period->months, 20);
}

ALWAYS_INLINE ByteString
make_interval(const KernelCall *call, Period period)
{
	Period *image = arena_alloc(call->arena, sizeof(period));

	*image = period;
	return string_make((const char *) image, sizeof(period));
}

ROW_KERNEL(interval_field, Decimal)
{
	Period period;

	if (!period_at(call, 1, row, &period))
		return false;

	/* For the epoch a year has 365.25 days, and any other month 30. */
	int64_t digits = call->option == FIELD_DAY ? period.days
					 : call->option == FIELD_HOUR
						 ? period.time / HOUR
						 : period.months / 12 * (DAY * 1461 / 4) +
							   (period.months % 12 * 30 + period.days) * DAY + period.time;

	*result = decimal_inline(digits, time_field_scale(call->option));
	return llabs(digits) <= DECIMAL_MAX_DIGITS;
}

ROW_KERNEL(date_add_days, int64_t)
{
	*result = word_at(call, 0, row) + call->option * word_at(call, 1, row);
	return is_usual_date(word_at(call, 0, row)) && is_usual_date(*result);
}

/* A day that the new month lacks becomes its last. */
ALWAYS_INLINE bool
add_months(int64_t *time, int months)
{
	int date = date_of(*time);
	CivilDate civil = to_civil(date);
	int total = 12 * civil.year + civil.month - 1 + months;

	if (total < 12)
		return false;

	int same_day = first_of_month(total / 12, total % 12 + 1) + civil.day - 1;
	int last_day = first_of_month(total / 12, total % 12 + 2) - 1;

	*time += ((same_day < last_day ? same_day : last_day) - date) * DAY;
	return true;
}

/* Months and then days are added on the local calendar, and the rest to the instant. */
ALWAYS_INLINE bool
add_interval(const KernelCall *call, int row, int64_t *time)
{
	const TimeZone *zone = call->data;
	Period period;

	if (!period_at(call, 1, row, &period) || !is_usual_time(*time))
		return false;
	if (period.months != 0 &&
		!(zone_to_local(zone, time) && add_months(time, call->option * period.months) &&
		  is_usual_time(*time) && zone_to_instant(zone, time)))
		return false;
	if (period.days != 0)
	{
		if (!zone_to_local(zone, time))
			return false;
		*time += call->option * period.days * DAY;
		if (!is_usual_time(*time) || !zone_to_instant(zone, time))
			return false;
	}
	*time += call->option * period.time;
	return is_usual_time(*time);
}

ROW_KERNEL(date_add_interval, int64_t)
{
	*result = word_at(call, 0, row) * DAY;
	return is_usual_date(word_at(call, 0, row)) && add_interval(call, row, result);
}

ROW_KERNEL(timestamp_add_interval, int64_t)
{
	*result = word_at(call, 0, row);
	return add_interval(call, row, result);
}

ROW_KERNEL(interval_add, ByteString)
{
	Period a;
	Period b;
	int sign = call->option;

	if (!period_at(call, 0, row, &a) || !period_at(call, 1, row, &b))
		return false;
	*result = make_interval(
		call, (Period){a.time + sign * b.time, a.days + sign * b.days, a.months + sign * b.months});
	return true;
}

ROW_KERNEL(date_difference, int64_t)
{
	*result = word_at(call, 0, row) - word_at(call, 1, row);
	return is_usual_date(word_at(call, 0, row)) && is_usual_date(word_at(call, 1, row));
}

ROW_KERNEL(timestamp_difference, ByteString)
{
	int64_t time = word_at(call, 0, row) - word_at(call, 1, row);

	*result = make_interval(call, (Period){time % DAY, (int32_t) (time / DAY), 0});
	return is_usual_time(word_at(call, 0, row)) && is_usual_time(word_at(call, 1, row));
}

ROW_KERNEL(timestamp_to_bin, int64_t)
{
	int64_t time = word_at(call, 1, row);
	int64_t origin = word_at(call, 2, row);
	Period period;

	if (!period_at(call, 0, row, &period) || !is_usual_time(time) || !is_usual_time(origin))
		return false;

	int64_t stride = period.days * DAY + period.time;

	if (period.months != 0 || stride <= 0)
		return false;
	*result = origin + floor_to(time - origin, stride);
	return is_usual_time(*result);
}

ROW_KERNEL(date_to_timestamp, int64_t)
{
	*result = word_at(call, 0, row) * DAY;
	return is_usual_date(word_at(call, 0, row)) && zone_to_instant(call->data, result);
}

ROW_KERNEL(timestamp_to_date, int64_t)
{
	int64_t time = word_at(call, 0, row);

	if (!zone_to_local(call->data, &time) || !is_usual_time(time))
		return false;
	*result = date_of(time);
	return true;
}

ROW_KERNEL(timestamp_to_time, int64_t)
{
	int64_t time = word_at(call, 0, row);

	if (!zone_to_local(call->data, &time) || !is_usual_time(time))
		return false;
	*result = time - date_of(time) * DAY;
	return true;
}

ALWAYS_INLINE char *
put_two_digits(char *out, int64_t number)
{
	out[0] = (char) ('0' + number / 10);
	out[1] = (char) ('0' + number % 10);
	return out + 2;
}

ROW_KERNEL(timestamp_to_text, ByteString)
{
	const ByteString *pattern = string_at(call, 1, row);
	int64_t time = word_at(call, 0, row);

	if (!zone_to_local(call->data, &time) || !is_usual_time(time))
		return false;
	CivilDate civil = to_civil(date_of(time));
	int64_t in_day = time - date_of(time) * DAY;
	char inlined[STRING_INLINE_LENGTH];
	char *text =
		pattern->length <= sizeof(inlined) ? inlined : arena_alloc(call->arena, pattern->length);
	char *out = text;

	if (civil.year > 9999)
		return false;
	for (const char *at = string_bytes(pattern), *end = at + pattern->length; at < end;)
	{
		if (*at == 'Y')
			out = put_two_digits(put_two_digits(out, civil.year / 100), civil.year % 100);
		else if (*at == 'M')
			out = put_two_digits(out, at[1] == 'M' ? civil.month : in_day / MINUTE % 60);
		else if (*at == 'D' || *at == 'H' || *at == 'S')
			out = put_two_digits(out, *at == 'D'   ? civil.day
									  : *at == 'H' ? in_day / HOUR
												   : in_day / SECOND % 60);
		else
		{
			*out++ = *at++;
			continue;
		}
		at += *at == 'Y' || *at == 'H' ? 4 : 2;
	}
	*result = string_make(text, out - text);
	return true;
}

ROW_KERNEL(timestamp_to_instant, int64_t)
{
	*result = word_at(call, call->operand_count - 1, row);
	return is_usual_time(*result) && zone_to_instant(call->data, result);
}

ROW_KERNEL(instant_to_timestamp, int64_t)
{
	*result = word_at(call, call->operand_count - 1, row);
	return is_usual_time(*result) && zone_to_local(call->data, result);
}

/* This keeps the order of all 32-bit words, since a scan also tries those that are no date. */
ALWAYS_INLINE int64_t
date_among_timestamps(int64_t date)
{
	if (date < FIRST_VALID_DAY)
		return INT64_MIN + (date - INT32_MIN);
	return date < TIMESTAMP_END_DAY ? date * DAY : INT64_MAX - (INT32_MAX - date);
}

ROW_KERNEL(date_timestamp_key, int64_t)
{
	*result = date_among_timestamps(word_at(call, 0, row));
	return true;
}

/* Intervals are ordered by their length, with months of 30 days. That takes 74 bits. */
ALWAYS_INLINE __int128
interval_length(const ByteString *image)
{
	Period period;

	memcpy(&period, image->pointer, sizeof(period));
	return (__int128) (period.months * INT64_C(30) + period.days) * DAY + period.time;
}

static int
compare_intervals(const Ordering *ordering, const void *a, const void *b)
{
	__int128 difference = interval_length(a) - interval_length(b);

	return (difference > 0) - (difference < 0);
}

const Ordering interval_ordering = {.method = ORDER_CUSTOM, .compare = compare_intervals};

ROW_KERNEL(interval_key, ByteString)
{
	__int128 length = interval_length(string_at(call, 0, row)) + ((__int128) 1 << 95);
	uint32_t high = __builtin_bswap32((uint32_t) (length >> 64));

	result->words[0] = STRING_INLINE_LENGTH | (uint64_t) high << 32;
	result->words[1] = __builtin_bswap64((uint64_t) length);
	return true;
}

ROW_KERNEL(local_compare_instant, int64_t)
{
	bool is_second = call->option & LOCAL_IS_SECOND;
	int64_t local = word_at(call, is_second, row);
	int64_t instant = word_at(call, !is_second, row);
	bool is_before_all = call->option & LOCAL_IS_DATE && local < FIRST_VALID_DAY;

	if (call->option & LOCAL_IS_DATE)
		local = date_among_timestamps(local);
	if (!is_before_all && (!is_usual_time(local) || !zone_to_instant(call->data, &local)))
		return false;

	int order = (local > instant) - (local < instant);

	*result = comparison_holds(call->option & (LOCAL_IS_DATE - 1), is_second ? -order : order);
	return true;
}
