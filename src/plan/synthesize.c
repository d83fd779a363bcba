#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "plan/synthesize.h"

static Aggref *
make_call(Oid function, Oid type, Expr *filter)
{
	Aggref *call = makeNode(Aggref);

	call->aggfnoid = function;
	call->aggtype = call->aggtranstype = type;
	call->aggfilter = filter;
	call->aggkind = AGGKIND_NORMAL;
	call->aggsplit = AGGSPLIT_SIMPLE;
	call->location = -1;
	return call;
}

Aggref *
call_count_rows(Expr *filter)
{
	Aggref *call = make_call(F_COUNT_, INT8OID, filter);

	call->aggstar = true;
	return call;
}

Aggref *
call_any_value(Expr *argument, Expr *filter)
{
	Aggref *call = make_call(InvalidOid, exprType((Node *) argument), filter);

	call->aggcollid = exprCollation((Node *) argument);
	call->aggargtypes = list_make1_oid(call->aggtype);
	call->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
	return call;
}

Aggref *
call_aggregate(Oid aggregate, Expr *argument)
{
	Aggref *call = call_any_value(argument, NULL);

	call->aggfnoid = aggregate;
	call->aggtype = get_func_rettype(aggregate);
	return call;
}

Aggref *
call_of_window(const WindowFunc *function)
{
	Aggref *call = make_call(function->winfnoid, function->wintype, function->aggfilter);
	ListCell *cell;

	call->aggcollid = function->wincollid;
	call->inputcollid = function->inputcollid;
	call->aggstar = function->winstar;
	foreach (cell, function->args)
	{
		AttrNumber position = (AttrNumber) (foreach_current_index(cell) + 1);

		call->aggargtypes = lappend_oid(call->aggargtypes, exprType(lfirst(cell)));
		call->args = lappend(call->args, makeTargetEntry(lfirst(cell), position, NULL, false));
	}
	return call;
}

WindowFunc *
call_ranking(Oid function)
{
	WindowFunc *call = makeNode(WindowFunc);

	call->winfnoid = function;
	call->wintype = INT8OID;
	call->location = -1;
	return call;
}

Expr *
make_function(Oid function, List *arguments)
{
	FuncExpr *call = makeFuncExpr(function, get_func_rettype(function), arguments, InvalidOid,
								  InvalidOid, COERCE_EXPLICIT_CALL);

	call->funcretset = get_func_retset(function);
	return (Expr *) call;
}

Expr *
make_series(Expr *last)
{
	return make_function(F_GENERATE_SERIES_INT8_INT8, list_make2(make_bigint(1), last));
}

Expr *
make_bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(value), false,
							  FLOAT8PASSBYVAL);
}

Expr *
make_bigint_comparison(const char *name, Expr *left, int64 right)
{
	Oid operator_id =
		OpernameGetOprid(list_make2(makeString("pg_catalog"), makeString(pstrdup(name))),
						 exprType((Node *) left), INT8OID);
	Expr *comparison = make_opclause(operator_id, BOOLOID, false, left, make_bigint(right),
									 InvalidOid, InvalidOid);

	set_opfuncid((OpExpr *) comparison);
	return comparison;
}

Expr *
make_null_test(Expr *argument, NullTestType type)
{
	NullTest *test = makeNode(NullTest);

	test->arg = argument;
	test->nulltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

Expr *
make_case(Expr *condition, Expr *result, Expr *otherwise)
{
	CaseExpr *choice = makeNode(CaseExpr);
	CaseWhen *when = makeNode(CaseWhen);

	when->expr = condition;
	when->result = result;
	choice->casetype = exprType((Node *) otherwise);
	choice->casecollid = exprCollation((Node *) otherwise);
	choice->args = list_make1(when);
	choice->defresult = otherwise;
	choice->location = when->location = -1;
	return (Expr *) choice;
}

Expr *
make_coalesce(Expr *value, Expr *when_null)
{
	CoalesceExpr *choice = makeNode(CoalesceExpr);

	choice->coalescetype = exprType((Node *) value);
	choice->coalescecollid = exprCollation((Node *) value);
	choice->args = list_make2(value, when_null);
	choice->location = -1;
	return (Expr *) choice;
}

Expr *
make_equality(Oid operator_id, Expr *left, Expr *right)
{
	Expr *equality =
		make_opclause(operator_id, BOOLOID, false, left, right, InvalidOid, InvalidOid);

	set_opfuncid((OpExpr *) equality);
	return equality;
}

Expr *
make_null_like(const Expr *expression)
{
	const Node *node = (const Node *) expression;

	return (Expr *) makeNullConst(exprType(node), exprTypmod(node), exprCollation(node));
}
