#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "plan/moments.h"

#define DAY ((double) USECS_PER_DAY)
#define MEAN_YEAR (365.2425 * DAY)

/* How far months and years can take a date from where their mean lengths would. */
#define CALENDAR_DRIFT (7 * DAY)

/* Past this an interval may be infinite, and a year has to be told from one BC. */
#define MOST_YEARS 9999

static void
widen(Moment *moment, double earlier, double later)
{
	moment->least -= earlier;
	moment->most += later;
}

/* A named zone is less than a day from UTC. One in POSIX's notation has only two offsets. */
void
moment_cross_zone(Moment *moment)
{
	long seconds = 0;
	long other = 0;

	if (!pg_get_timezone_offset(session_timezone, &seconds))
	{
		pg_next_dst_boundary(&(pg_time_t){0}, &seconds, &(int){0}, &(pg_time_t){0}, &other,
							 &(int){0}, session_timezone);
		other = Max(labs(other), SECS_PER_DAY);
	}
	double offset = (double) Max(labs(seconds), other) * USECS_PER_SEC;

	widen(moment, offset, offset);
}

static bool
is_value(const Expr *expression)
{
	return IsA(expression, Const) && !((const Const *) expression)->constisnull;
}

static bool
is_unit(const Expr *expression, const char *name)
{
	return is_value(expression) &&
		   pg_strcasecmp(TextDatumGetCString(((const Const *) expression)->constvalue), name) == 0;
}

static bool
truncate_moment(const Expr *unit, Moment *moment)
{
	static const struct
	{
		const char *name;
		int days;
	} units[] = {{"second", 1}, {"minute", 1}, {"hour", 1},     {"day", 1},
				 {"week", 7},   {"month", 31}, {"quarter", 92}, {"year", 366}};

	for (size_t i = 0; i < lengthof(units); i++)
		if (is_unit(unit, units[i].name))
		{
			widen(moment, units[i].days * DAY, 0);
			return true;
		}
	return false;
}

static bool
shift_moment(const Expr *amount, int sign, Moment *moment)
{
	if (!is_value(amount))
		return false;
	Datum value = ((const Const *) amount)->constvalue;
	Interval interval = exprType((const Node *) amount) == INT4OID
							? (Interval){.day = DatumGetInt32(value)}
							: *DatumGetIntervalP(value);
	double shift = sign * (interval.month * MEAN_YEAR / MONTHS_PER_YEAR + interval.day * DAY +
						   (double) interval.time);
	double drift = interval.month != 0 ? CALENDAR_DRIFT : 0;

	widen(moment, drift - shift, drift + shift);
	return shift > -MOST_YEARS * MEAN_YEAR && shift < MOST_YEARS * MEAN_YEAR;
}

static bool
is_instant(const void *expression)
{
	return getBaseType(exprType(expression)) == TIMESTAMPTZOID;
}

static bool
moment_of_call(Oid function, const List *arguments, Moment *moment)
{
	switch (function)
	{
		case F_NOW:
		case F_TRANSACTION_TIMESTAMP:
			*moment = (Moment){NULL, (double) GetCurrentTransactionStartTimestamp(),
							   (double) GetCurrentTransactionStartTimestamp()};
			return true;
		case F_DATE_TIMESTAMP:
		case F_DATE_TIMESTAMPTZ:
			if (!moment_of(linitial(arguments), moment))
				return false;
			widen(moment, DAY, 0);
			return true;
		case F_TIMESTAMP_DATE:
		case F_TIMESTAMPTZ_DATE:
		case F_TIMESTAMP_TIMESTAMPTZ:
		case F_TIMESTAMPTZ_TIMESTAMP:
			return moment_of(linitial(arguments), moment);
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ:
			return moment_of(lsecond(arguments), moment) &&
				   truncate_moment(linitial(arguments), moment);
		case F_DATE_PLI:
		case F_DATE_PL_INTERVAL:
		case F_TIMESTAMP_PL_INTERVAL:
		case F_TIMESTAMPTZ_PL_INTERVAL:
			return moment_of(linitial(arguments), moment) &&
				   shift_moment(lsecond(arguments), 1, moment);
		case F_DATE_MII:
		case F_DATE_MI_INTERVAL:
		case F_TIMESTAMP_MI_INTERVAL:
		case F_TIMESTAMPTZ_MI_INTERVAL:
			return moment_of(linitial(arguments), moment) &&
				   shift_moment(lsecond(arguments), -1, moment);
		default:
			return false;
	}
}

static bool
moment_of_constant(const Const *constant, Moment *moment)
{
	bool is_date = getBaseType(constant->consttype) == DATEOID;
	DateADT date = DatumGetDateADT(constant->constvalue);
	Timestamp time = DatumGetTimestamp(constant->constvalue);

	moment->column = NULL;
	moment->least = moment->most = is_date ? date * DAY : (double) time;
	return !constant->constisnull &&
		   !(is_date ? DATE_NOT_FINITE(date) : TIMESTAMP_NOT_FINITE(time));
}

bool
moment_of(const Expr *expression, Moment *moment)
{
	Oid type = getBaseType(exprType((const Node *) expression));
	const List *arguments = NIL;
	Oid function = InvalidOid;
	ListCell *cell;

	check_stack_depth();
	if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		return false;
	switch (nodeTag(expression))
	{
		case T_Var:
			*moment = (Moment){(const Var *) expression, 0, 0};
			return true;
		case T_Const:
			return moment_of_constant((const Const *) expression, moment);
		case T_SQLValueFunction:
			/* It may be today's date, or rounded to a second. */
			moment_of_call(F_NOW, NIL, moment);
			moment_cross_zone(moment);
			widen(moment, DAY, USECS_PER_SEC);
			return true;
		case T_FuncExpr:
			function = ((const FuncExpr *) expression)->funcid;
			arguments = ((const FuncExpr *) expression)->args;
			break;
		case T_OpExpr:
			function = ((const OpExpr *) expression)->opfuncid;
			arguments = ((const OpExpr *) expression)->args;
			break;
		default:
			break;
	}
	if (!moment_of_call(function, arguments, moment))
		return false;

	/* An instant goes to local time on its way in, and comes from there on its way out. */
	foreach (cell, arguments)
		if (is_instant(lfirst(cell)))
			moment_cross_zone(moment);
	if (arguments != NIL && is_instant(expression))
		moment_cross_zone(moment);
	return true;
}

bool
moments_of_year(const Expr *extraction, const Expr *year, Moment *x, Moment *times)
{
	const FuncExpr *call = (const FuncExpr *) extraction;

	if (!IsA(call, FuncExpr) || !is_value(year) || exprType((const Node *) year) != NUMERICOID ||
		(call->funcid != F_EXTRACT_TEXT_DATE && call->funcid != F_EXTRACT_TEXT_TIMESTAMP &&
		 call->funcid != F_EXTRACT_TEXT_TIMESTAMPTZ) ||
		!is_unit(linitial(call->args), "year") || !moment_of(lsecond(call->args), x))
		return false;
	double number = DatumGetFloat8(
		DirectFunctionCall1(numeric_float8_no_overflow, ((const Const *) year)->constvalue));
	double start = (number - 2000) * MEAN_YEAR;

	if (is_instant(lsecond(call->args)))
		moment_cross_zone(x);
	*times = (Moment){NULL, start - CALENDAR_DRIFT, start + MEAN_YEAR + CALENDAR_DRIFT};
	return number >= 1 && number <= MOST_YEARS;
}
