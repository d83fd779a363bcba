#include "postgres.h"

#include <math.h>

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bswap.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pg_locale.h"
#include "utils/uuid.h"

#include "plan/build.h"
#include "plan/compile_steps.h"
#include "plan/moments.h"
#include "plan/zone_spans.h"

#define LONGEST_LIST 1000

#define EVERY_WORD ((Span){PG_INT64_MIN, PG_INT64_MAX})

typedef struct Possible
{
	List *spans;
	bool null;
} Possible;

static Possible
within(Span span, bool null)
{
	return (Possible){
		span.low <= span.high ? list_make1(memcpy(palloc(sizeof(Span)), &span, sizeof(Span))) : NIL,
		null};
}

static Possible
anything(void)
{
	return within(EVERY_WORD, true);
}

static Possible
either(Possible a, Possible b)
{
	return (Possible){list_concat(a.spans, b.spans), a.null || b.null};
}

/* The longer list is only cut to the shorter one's ends. */
static Possible
both(Possible a, Possible b)
{
	bool a_is_longer = list_length(a.spans) > list_length(b.spans);
	Span ends = {PG_INT64_MAX, PG_INT64_MIN};
	Possible result = {NIL, a.null && b.null};
	ListCell *cell;

	foreach (cell, a_is_longer ? b.spans : a.spans)
		ends = (Span){Min(ends.low, ((Span *) lfirst(cell))->low),
					  Max(ends.high, ((Span *) lfirst(cell))->high)};
	foreach (cell, a_is_longer ? a.spans : b.spans)
	{
		Span *span = lfirst(cell);

		*span = (Span){Max(span->low, ends.low), Min(span->high, ends.high)};
		if (span->low <= span->high)
			result.spans = lappend(result.spans, span);
	}
	return result;
}

static bool
is_column(const Expr *expression, const Var *column)
{
	while (IsA(expression, RelabelType))
		expression = ((const RelabelType *) expression)->arg;
	return IsA(expression, Var) && column_in(expression) == column_in((const Expr *) column);
}

static bool
is_text(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* All strings that start with these bytes. */
static Span
span_of_prefix(const void *bytes, size_t length)
{
	uint64 low = 0;
	uint64 high = PG_UINT64_MAX;

	memcpy(&low, bytes, Min(length, sizeof(low)));
	memcpy(&high, bytes, Min(length, sizeof(high)));
	return (Span){prefix_word(pg_ntoh64(low)), prefix_word(pg_ntoh64(high))};
}

static bool
word_of(const Const *constant, Oid column_type, int64 *word)
{
	Oid type = getBaseType(constant->consttype);
	Datum value = constant->constvalue;

	if (is_integer(column_type) && is_integer(type))
		*word = type == INT8OID   ? DatumGetInt64(value)
				: type == INT4OID ? DatumGetInt32(value)
								  : DatumGetInt16(value);
	else if (column_type == UUIDOID && type == UUIDOID)
		*word = span_of_prefix(DatumGetUUIDP(value), UUID_LEN).low;
	else if (is_text(column_type) && is_text(type))
	{
		const text *string = DatumGetTextPP(value);

		*word = span_of_prefix(VARDATA_ANY(string), VARSIZE_ANY_EXHDR(string)).low;
	}
	else
		return false;
	return true;
}

/* A second more covers the rounding of doubles. */
static int64
word_near(double microseconds, int direction, Oid type)
{
	double word =
		(microseconds + direction * (double) USECS_PER_SEC) / (type == DATEOID ? USECS_PER_DAY : 1);

	return word <= (double) PG_INT64_MIN   ? PG_INT64_MIN
		   : word >= (double) PG_INT64_MAX ? PG_INT64_MAX
										   : (int64) (direction < 0 ? ceil(word) : floor(word));
}

/* The column's words for which `varying` might equal `fixed`. Lower ones make it less. */
static bool
find_match(const Var *column, const Expr *varying, const Expr *fixed, Span *match)
{
	Oid type = getBaseType(column->vartype);
	Moment own;
	Moment other;

	if (is_column(varying, column) && IsA(fixed, Const) && !((const Const *) fixed)->constisnull &&
		word_of((const Const *) fixed, type, &match->low))
	{
		match->high = match->low;
		return true;
	}
	if (!moments_of_year(varying, fixed, &own, &other) &&
		!(moment_of(varying, &own) && moment_of(fixed, &other)))
		return false;
	if (own.column == NULL || !is_column((const Expr *) own.column, column) || other.column != NULL)
		return false;
	if ((exprType((const Node *) varying) == TIMESTAMPTZOID) !=
		(exprType((const Node *) fixed) == TIMESTAMPTZOID))
		moment_cross_zone(&other);
	*match = (Span){word_near(other.least - own.most, -1, type),
					word_near(other.most - own.least, 1, type)};
	return true;
}

static Possible
possible_in_like(const Var *column, const Expr *subject, const Const *pattern)
{
	if (!is_column(subject, column) || !is_text(getBaseType(column->vartype)) ||
		!IsA(pattern, Const) || pattern->constisnull)
		return anything();
	char *start = TextDatumGetCString(pattern->constvalue);

	return within(span_of_prefix(start, strcspn(start, "%_\\")), false);
}

static Possible
possible_in_comparison(const Var *column, Oid operator_id, Oid collation, const Expr *left,
					   const Expr *right)
{
	Span match;

	if (operator_id >= FirstGenbkiObjectId ||
		(OidIsValid(collation) && !collation_is_deterministic(collation)))
		return anything();
	if (get_opcode(operator_id) == F_TEXTLIKE)
		return possible_in_like(column, left, (const Const *) right);
	bool is_left = find_match(column, left, right, &match);
	List *meanings = is_left || find_match(column, right, left, &match)
						 ? get_op_btree_interpretation(operator_id)
						 : NIL;

	if (meanings == NIL)
		return anything();
	int strategy = interpretation_strategy((OpBtreeInterpretation *) linitial(meanings));

	if (strategy == BTEqualStrategyNumber)
		return within(match, false);
	if (strategy > BTGreaterStrategyNumber ||
		(OidIsValid(collation) && !lc_collate_is_c(collation)))
		return within(EVERY_WORD, false);
	return within((strategy < BTEqualStrategyNumber) == is_left ? (Span){PG_INT64_MIN, match.high}
																: (Span){match.low, PG_INT64_MAX},
				  false);
}

static Possible
possible_in_list(const Var *column, const ScalarArrayOpExpr *test)
{
	const Const *list = lsecond(test->args);
	Possible result = {0};
	Datum value;
	bool is_null;

	if (!test->useOr || !IsA(list, Const) || list->constisnull ||
		!bms_is_member(column_in((const Expr *) column), columns_of(linitial(test->args))))
		return anything();
	ArrayType *array = DatumGetArrayTypeP(list->constvalue);

	if (ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) > LONGEST_LIST)
		return anything();
	ArrayIterator items = array_create_iterator(array, 0, NULL);
	Const *item = makeNullConst(ARR_ELEMTYPE(array), -1, InvalidOid);

	while (!result.null && array_iterate(items, &value, &is_null))
	{
		item->constvalue = value;
		item->constisnull = is_null;
		result = either(result, possible_in_comparison(column, test->opno, test->inputcollid,
													   linitial(test->args), (Expr *) item));
	}
	return result;
}

static Possible
possible_in(const Var *column, const Expr *condition)
{
	const OpExpr *comparison = (const OpExpr *) condition;
	const NullTest *null_test = (const NullTest *) condition;
	ListCell *cell;

	check_stack_depth();
	if (is_andclause(condition) || is_orclause(condition))
	{
		Possible result = is_andclause(condition) ? anything() : (Possible){0};

		foreach (cell, ((const BoolExpr *) condition)->args)
			result = (is_andclause(condition) ? both : either)(result,
															   possible_in(column, lfirst(cell)));
		return result;
	}
	if (IsA(condition, NullTest) && !null_test->argisrow && is_column(null_test->arg, column))
		return null_test->nulltesttype == IS_NULL ? (Possible){NIL, true}
												  : within(EVERY_WORD, false);
	if (IsA(condition, ScalarArrayOpExpr))
		return possible_in_list(column, (const ScalarArrayOpExpr *) condition);
	if (IsA(condition, OpExpr) && list_length(comparison->args) == 2)
		return possible_in_comparison(column, comparison->opno, comparison->inputcollid,
									  linitial(comparison->args), lsecond(comparison->args));
	return anything();
}

bool
derive_zone_test(List *conditions, const Var *column, ZoneTest *test)
{
	Possible possible = possible_in(column, make_andclause(conditions));
	bool takes_every_word = false;
	ListCell *cell;

	*test = (ZoneTest){.passes_nulls = possible.null,
					   .spans = palloc(list_length(possible.spans) * sizeof(Span))};
	foreach (cell, possible.spans)
	{
		Span span = test->spans[test->span_count++] = *(Span *) lfirst(cell);

		takes_every_word |= span.low == PG_INT64_MIN && span.high == PG_INT64_MAX;
	}
	return !takes_every_word || !possible.null;
}
