/* Calls of functions of dates and times. */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/datetime.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"

#include "kernels/functions.h"
#include "kernels/time_zone.h"
#include "plan/compile_steps.h"

/* Kernels know a zone in these years, and leave the others to PostgreSQL. */
#define FIRST_ZONE_YEAR 1900
#define LAST_ZONE_YEAR 2100

StaticAssertDecl((LAST_ZONE_YEAR + 1 - FIRST_ZONE_YEAR) * 366 * USECS_PER_DAY >> STRETCH_BITS <
					 MOST_STRETCHES,
				 "a TimeZone must span these years");

#define UNIX_EPOCH_SECONDS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* PostgreSQL keeps a pg_tz for as long as the process lives, and so is its table kept. */
typedef struct KnownZone
{
	struct KnownZone *next;
	const pg_tz *source;
	const TimeZone *zone;
} KnownZone;

static pg_time_t
start_of_year(int year)
{
	return (pg_time_t) (date2j(year, 1, 1) - UNIX_EPOCH_JDATE) * SECS_PER_DAY;
}

/* Counts the periods and, unless `periods` is NULL, writes them. */
static int
list_periods(const pg_tz *source, ZonePeriod *periods)
{
	pg_time_t end = start_of_year(LAST_ZONE_YEAR + 1);
	pg_time_t time = start_of_year(FIRST_ZONE_YEAR);
	long offset = 0;
	int count = 0;

	for (bool is_last = false; !is_last; count++)
	{
		pg_time_t next = end;
		long next_offset;
		int is_summer;

		is_last = time == end;
		pg_next_dst_boundary(&time, &offset, &is_summer, &next, &next_offset, &is_summer, source);
		if (periods != NULL)
			periods[count] =
				(ZonePeriod){(time - UNIX_EPOCH_SECONDS) * USECS_PER_SEC, offset * USECS_PER_SEC};
		time = Min(next, end);
	}
	return count;
}

static void
index_stretches(TimeZone *zone)
{
	int period = 0;

	for (int64 i = 0; i < MOST_STRETCHES; i++)
	{
		while (period + 1 < zone->period_count &&
			   zone->periods[period + 1].start <= zone->periods[0].start + (i << STRETCH_BITS))
			period++;
		zone->stretch_periods[i] = (uint16) period;
	}
}

static const TimeZone *
zone_of(const pg_tz *source)
{
	static KnownZone *known;

	for (const KnownZone *entry = known; entry != NULL; entry = entry->next)
		if (entry->source == source)
			return entry->zone;

	int count = list_periods(source, NULL);
	TimeZone *zone =
		MemoryContextAlloc(TopMemoryContext, sizeof(TimeZone) + sizeof(ZonePeriod) * count);
	KnownZone *entry = MemoryContextAlloc(TopMemoryContext, sizeof(KnownZone));

	zone->period_count = list_periods(source, zone->periods);
	index_stretches(zone);
	*entry = (KnownZone){known, source, zone};
	known = entry;
	return zone;
}

/* Whether an argument is a constant of at most a thousand years, or is made of such and now(). */
static bool
is_modest(const Call *call, int argument)
{
	const Step *step = &call->builder->steps[call->registers[argument]];
	Oid type = exprType((Node *) call->arguments[argument]);
	double days = 0;
	Interval span;

	if (constant_argument(call, argument) == NULL)
		return step->is_constant && !call->builder->has_parameter && type != INTERVALOID &&
			   type != INT4OID && (step->operation == STEP_KERNEL || step->argument_count == 0);
	if (type == INTERVALOID)
	{
		memcpy(&span, step->value.string.pointer, sizeof(span));
		days = fabs(span.month * 31.0) + fabs((double) span.day) +
			   fabs((double) span.time / USECS_PER_DAY);
	}
	else if (step->kind == VALUE_INT)
		days = (double) step->value.word / (step->bits == 64 ? (double) USECS_PER_DAY : 1);
	return fabs(days) < 1000 * DAYS_PER_YEAR;
}

/* A bound such as now() - interval '1 day' cannot fail, and so does not keep its filter in place.
 */
static int
emit_calendar_call(const Call *call, Step step, const pg_tz *zone)
{
	bool is_safe = step.kernel != timestamp_to_bin;

	for (int i = 0; i < call->argument_count; i++)
		is_safe &= is_modest(call, i);
	step.can_fail &= !is_safe;
	step.data = zone != NULL ? zone_of(zone) : NULL;
	return emit_call(call, step);
}

int
lower_calendar(const Call *call)
{
	return emit_calendar_call(call, kernel_step(call), NULL);
}

int
lower_zoned(const Call *call)
{
	return emit_calendar_call(call, kernel_step(call), session_timezone);
}

/* The first argument in lower case, or NULL if it is no constant. */
static char *
keyword_of(const Call *call)
{
	const Step *constant = constant_argument(call, 0);

	if (constant == NULL || constant->value.string.length >= NAMEDATALEN)
		return NULL;
	return downcase_identifier(string_bytes(&constant->value.string),
							   (int) constant->value.string.length, false, false);
}

/* An abbreviation goes before a zone of the same name, and may change its meaning with time. */
int
lower_named_zone(const Call *call)
{
	char *name = keyword_of(call);
	const pg_tz *zone;

	if (name == NULL || (strchr(name, '/') == NULL && strcmp(name, "utc") != 0) ||
		(zone = pg_tzset(name)) == NULL)
		return NO_REGISTER;
	return emit_calendar_call(call, kernel_step(call), zone);
}

typedef struct FieldName
{
	int token;
	TimeField field;
	int64 size; /* no value of a date's or a timestamp's field has greater digits */
} FieldName;

static const FieldName field_names[] = {{DTK_MICROSEC, FIELD_MICROSECOND, 59999999},
										{DTK_MILLISEC, FIELD_MILLISECOND, 59999999},
										{DTK_SECOND, FIELD_SECOND, 59999999},
										{DTK_MINUTE, FIELD_MINUTE, 59},
										{DTK_HOUR, FIELD_HOUR, 23},
										{DTK_DAY, FIELD_DAY, 31},
										{DTK_WEEK, FIELD_WEEK, 53},
										{DTK_MONTH, FIELD_MONTH, 12},
										{DTK_QUARTER, FIELD_QUARTER, 4},
										{DTK_YEAR, FIELD_YEAR, JULIAN_MAXYEAR},
										{DTK_DECADE, FIELD_DECADE, JULIAN_MAXYEAR},
										{DTK_CENTURY, FIELD_CENTURY, JULIAN_MAXYEAR},
										{DTK_DOW, FIELD_DAY_OF_WEEK, 6},
										{DTK_ISODOW, FIELD_ISO_DAY_OF_WEEK, 7},
										{DTK_DOY, FIELD_DAY_OF_YEAR, 366},
										{DTK_ISOYEAR, FIELD_ISO_YEAR, JULIAN_MAXYEAR},
										{DTK_EPOCH, FIELD_EPOCH, INT64_MAX}};

static const FieldName *
field_of(const Call *call)
{
	char *name = keyword_of(call);
	int token = 0;
	int type = name != NULL ? DecodeUnits(0, name, &token) : UNKNOWN_FIELD;

	if (name != NULL && type == UNKNOWN_FIELD)
		type = DecodeSpecial(0, name, &token);
	for (size_t i = 0; i < lengthof(field_names); i++)
		if (field_names[i].token == token && type == (token == DTK_EPOCH ? RESERV : UNITS))
			return &field_names[i];
	return NULL;
}

static bool
kernel_takes_field(Kernel kernel, TimeField field)
{
	if (kernel == date_field)
		return field >= FIELD_DAY;
	if (kernel == timestamp_truncate)
		return field <= FIELD_CENTURY;
	if (kernel == interval_field)
		return field == FIELD_DAY || field == FIELD_HOUR || field == FIELD_EPOCH;
	return true;
}

static int
emit_field_call(const Call *call, const pg_tz *zone)
{
	const FieldName *name = field_of(call);
	Step step = kernel_step(call);

	if (name == NULL || !kernel_takes_field(step.kernel, name->field))
		return NO_REGISTER;
	step.option = name->field;
	if (step.kind == VALUE_NUMERIC)
		step.scale = step.kernel == date_field ? 0 : time_field_scale(name->field);
	if (step.kind == VALUE_NUMERIC && step.kernel != interval_field && name->size != INT64_MAX)
	{
		step.minimum = -name->size;
		step.maximum = name->size;
	}
	return emit_calendar_call(call, step, zone);
}

int
lower_field(const Call *call)
{
	return emit_field_call(call, NULL);
}

int
lower_zoned_field(const Call *call)
{
	return emit_field_call(call, session_timezone);
}

/* Of a separator or a numeric field; or 0. One more of a field's letter would make it another. */
static size_t
format_item_length(const char *pattern)
{
	static const char *const fields[] = {"YYYY", "MM", "DD", "HH24", "MI", "SS"};

	for (size_t i = 0; i < lengthof(fields); i++)
		if (strncmp(pattern, fields[i], strlen(fields[i])) == 0)
			return pattern[strlen(fields[i])] != pattern[0] ? strlen(fields[i]) : 0;
	return strchr(" -/:._", *pattern) != NULL;
}

int
lower_time_format(const Call *call)
{
	const Step *constant = constant_argument(call, 1);

	if (constant == NULL || constant->value.string.length == 0)
		return NO_REGISTER;
	for (const char *at =
			 pnstrdup(string_bytes(&constant->value.string), constant->value.string.length);
		 *at != '\0'; at += format_item_length(at))
		if (format_item_length(at) == 0)
			return NO_REGISTER;
	return call->function->oid == F_TO_CHAR_TIMESTAMPTZ_TEXT ? lower_zoned(call)
															 : lower_calendar(call);
}
