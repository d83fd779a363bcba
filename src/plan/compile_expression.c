/* The steps for each kind of expression node. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "bridge/datum.h"
#include "kernels/functions.h"
#include "plan/compile_steps.h"

/* A Var with this varattno stands for the register that its varno gives. */
#define REGISTER_ATTNO PG_INT16_MAX

bool
param_is_scalar(const Node *node)
{
	return IsA(node, Param) && ((const Param *) node)->paramkind == PARAM_EXEC &&
		   ((const Param *) node)->paramid < 0;
}

static Expr *
leaf_for(int result, Expr *expression)
{
	Node *node = (Node *) expression;

	if (IsA(node, Const))
		return expression;
	return (Expr *) makeVar(result, REGISTER_ATTNO, exprType(node), exprTypmod(node),
							exprCollation(node), 0);
}

Expr *
compile_to_leaf(ProgramBuilder *builder, Expr *expression)
{
	return leaf_for(compile_expression(builder, expression), expression);
}

static int
compile_var(ProgramBuilder *builder, const Var *var)
{
	if (var->varattno == REGISTER_ATTNO)
		return var->varno;

	Step step = step_of_type(STEP_INPUT, var->vartype, var->vartypmod);

	step.input = var->varno;
	if (builder->compiler == NULL)
		return emit(builder, step, 0, NULL);
	for (step.input = 0; step.input < list_length(builder->inputs); step.input++)
		if (list_nth_int(builder->inputs, step.input) == var->varno)
			return emit(builder, step, 0, NULL);
	elog(ERROR, "column %d is not an input of its expression", var->varno);
}

static int
compile_scalar(ProgramBuilder *builder, const Param *param)
{
	Step step = step_of_type(STEP_SCALAR, param->paramtype, param->paramtypmod);

	step.input = -1 - param->paramid;
	if (builder->compiler != NULL)
		step.data = list_nth(builder->compiler->scalars, step.input);
	return emit(builder, step, 0, NULL);
}

const NativeFunction *
callable_native_function(const ProgramBuilder *builder, Oid oid)
{
	const NativeFunction *function = native_function(oid);

	/* PostgreSQL refuses the call in its own words. */
	if (function != NULL && builder->compiler != NULL &&
		pg_proc_aclcheck(oid, GetUserId(), ACL_EXECUTE) != ACLCHECK_OK)
		return NULL;
	return function;
}

int
compile_call(ProgramBuilder *builder, Oid oid, Oid type, Oid collation, List *arguments)
{
	Call call = {.builder = builder,
				 .function = callable_native_function(builder, oid),
				 .type = type,
				 .collation = collation,
				 .argument_count = list_length(arguments)};
	List *leaves = NIL;

	if (call.function == NULL)
		return NO_REGISTER;
	for (int i = 0; i < call.argument_count; i++)
	{
		call.registers[i] = compile_expression(builder, list_nth(arguments, i));
		call.arguments[i] = leaf_for(call.registers[i], list_nth(arguments, i));
	}

	int result = call.function->lower(&call);

	if (result != NO_REGISTER)
		return result;
	for (int i = 0; i < call.argument_count; i++)
		leaves = lappend(leaves, call.arguments[i]);
	return compile_on_backend(
		builder,
		(Expr *) makeFuncExpr(oid, type, leaves, type_is_collatable(type) ? collation : InvalidOid,
							  collation, COERCE_EXPLICIT_CALL),
		false);
}

static int
compile_operator(ProgramBuilder *builder, OpExpr *operator)
{
	set_opfuncid(operator);
	return compile_call(
		builder, operator->opfuncid, operator->opresulttype, operator->inputcollid, operator->args);
}

/* An argument is evaluated only where those before it have not decided the result. */
static int
compile_connective(ProgramBuilder *builder, const BoolExpr *expression)
{
	Scope *scope = builder->scope;
	bool is_or = expression->boolop == OR_EXPR;
	int result = compile_expression(builder, linitial(expression->args));
	ListCell *cell;

	if (expression->boolop == NOT_EXPR)
		return emit_boolean(builder, STEP_NOT, ARGUMENTS(result));
	for_each_from (cell, expression->args, 1)
	{
		builder->scope = scope_where(builder, result, is_or ? STEP_IS_TRUE : STEP_IS_FALSE, true);

		int next = compile_expression(builder, lfirst(cell));

		builder->scope = scope;
		result = emit_boolean(builder, is_or ? STEP_OR : STEP_AND, ARGUMENTS(result, next));
	}
	return result;
}

static int
emit_test(ProgramBuilder *builder, StepOperation test, bool is_negated, int tested)
{
	int result = emit_boolean(builder, test, ARGUMENTS(tested));

	return is_negated ? emit_boolean(builder, STEP_NOT, ARGUMENTS(result)) : result;
}

static int
compile_boolean_test(ProgramBuilder *builder, const BooleanTest *test)
{
	BoolTestType type = test->booltesttype;

	return emit_test(builder,
					 type == IS_TRUE || type == IS_NOT_TRUE     ? STEP_IS_TRUE
					 : type == IS_FALSE || type == IS_NOT_FALSE ? STEP_IS_FALSE
																: STEP_IS_NULL,
					 type == IS_NOT_TRUE || type == IS_NOT_FALSE || type == IS_NOT_UNKNOWN,
					 compile_expression(builder, test->arg));
}

static int
emit_select(ProgramBuilder *builder, int condition, int chosen, int otherwise)
{
	const Step *a = &builder->steps[builder->steps[chosen].is_null ? otherwise : chosen];
	const Step *b = &builder->steps[builder->steps[otherwise].is_null ? chosen : otherwise];
	bool same_scale = a->scale == b->scale;
	Step step = {.operation = STEP_SELECT,
				 .kind = a->kind,
				 .bits = Max(a->bits, b->bits),
				 .scale = same_scale ? a->scale : UNKNOWN_SCALE,
				 .minimum = same_scale ? Min(a->minimum, b->minimum) : INT64_MIN,
				 .maximum = same_scale ? Max(a->maximum, b->maximum) : INT64_MAX};

	return emit(builder, step, ARGUMENTS(condition, chosen, otherwise));
}

/* `arms` holds a condition and a result for each. */
static int
emit_choice(ProgramBuilder *builder, List *arms, int otherwise)
{
	for (int i = list_length(arms) - 2; i >= 0; i -= 2)
		otherwise =
			emit_select(builder, list_nth_int(arms, i), list_nth_int(arms, i + 1), otherwise);
	return otherwise;
}

/* The test of a simple CASE lies under a comparison and casts. Any deeper is another node's. */
static Node *
replace_case_test(Node *node, void *leaf)
{
	if (node == NULL)
		return NULL;
	switch (nodeTag(node))
	{
		case T_CaseTestExpr:
			return leaf;
		case T_ArrayCoerceExpr:
		{
			ArrayCoerceExpr *cast = palloc(sizeof(ArrayCoerceExpr));

			*cast = *(ArrayCoerceExpr *) node;
			cast->arg = (Expr *) replace_case_test((Node *) cast->arg, leaf);
			return (Node *) cast;
		}
		case T_List:
		case T_OpExpr:
		case T_FuncExpr:
		case T_BoolExpr:
		case T_RelabelType:
		case T_CollateExpr:
		case T_CoerceViaIO:
		case T_CoerceToDomain:
		case T_ConvertRowtypeExpr:
			return expression_tree_mutator(node, replace_case_test, leaf);
		default:
			return node;
	}
}

static int
compile_case(ProgramBuilder *builder, const CaseExpr *expression)
{
	Scope *scope = builder->scope;
	Expr *tested = expression->arg != NULL ? compile_to_leaf(builder, expression->arg) : NULL;
	List *arms = NIL;
	ListCell *cell;

	foreach (cell, expression->args)
	{
		const CaseWhen *arm = lfirst(cell);
		Node *test = (Node *) arm->expr;
		int condition =
			compile_expression(builder, (Expr *) (tested ? replace_case_test(test, tested) : test));
		Scope *rest = scope_where(builder, condition, STEP_IS_TRUE, true);

		builder->scope = scope_where(builder, condition, STEP_IS_TRUE, false);
		arms = lappend_int(arms, condition);
		arms = lappend_int(arms, compile_expression(builder, arm->result));
		builder->scope = rest;
	}

	int otherwise = expression->defresult != NULL
						? compile_expression(builder, expression->defresult)
						: emit_constant(builder, expression->casetype, 0, true);

	builder->scope = scope;
	return emit_choice(builder, arms, otherwise);
}

static int
compile_coalesce(ProgramBuilder *builder, const CoalesceExpr *expression)
{
	Scope *scope = builder->scope;
	int result = compile_expression(builder, linitial(expression->args));
	ListCell *cell;

	for_each_from (cell, expression->args, 1)
	{
		int is_null = emit_boolean(builder, STEP_IS_NULL, ARGUMENTS(result));

		builder->scope = scope_where(builder, is_null, STEP_IS_TRUE, false);

		int next = compile_expression(builder, lfirst(cell));

		builder->scope = scope;
		result = emit_select(builder, is_null, next, result);
	}
	return result;
}

static int
compare_registers(ProgramBuilder *builder, Oid function, Oid collation, int a, int b,
				  List *expressions)
{
	return compile_call(
		builder, function, BOOLOID, collation,
		list_make2(leaf_for(a, linitial(expressions)), leaf_for(b, lsecond(expressions))));
}

/* NULLIF and IS DISTINCT FROM. Both rely on a native function's being strict. */
static int
compile_around_equality(ProgramBuilder *builder, OpExpr *operator)
{
	set_opfuncid(operator);
	if (callable_native_function(builder, operator->opfuncid) == NULL)
		return NO_REGISTER;

	int a = compile_expression(builder, linitial(operator->args));
	int b = compile_expression(builder, lsecond(operator->args));
	int equal =
		compare_registers(builder, operator->opfuncid, operator->inputcollid, a, b, operator->args);

	if (IsA(operator, NullIfExpr))
		return emit_select(builder, equal, emit_constant(builder, operator->opresulttype, 0, true),
						   a);

	int a_is_null = emit_boolean(builder, STEP_IS_NULL, ARGUMENTS(a));
	int b_is_null = emit_boolean(builder, STEP_IS_NULL, ARGUMENTS(b));
	int both_null = emit_boolean(builder, STEP_AND, ARGUMENTS(a_is_null, b_is_null));

	return emit_test(builder, STEP_IS_TRUE, true,
					 emit_boolean(builder, STEP_OR, ARGUMENTS(both_null, equal)));
}

static int
compile_extreme(ProgramBuilder *builder, const MinMaxExpr *expression)
{
	TypeCacheEntry *type =
		lookup_type_cache(expression->minmaxtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid beats = get_opcode(expression->op == IS_GREATEST ? type->gt_opr : type->lt_opr);
	Expr *any = (Expr *) makeVar(0, 0, expression->minmaxtype, -1, expression->inputcollid, 0);
	ListCell *cell;

	if (callable_native_function(builder, beats) == NULL)
		return NO_REGISTER;

	int result = compile_expression(builder, linitial(expression->args));

	for_each_from (cell, expression->args, 1)
	{
		int next = compile_expression(builder, lfirst(cell));
		int wins = compare_registers(builder, beats, expression->inputcollid, next, result,
									 list_make2(any, any));
		int is_null = emit_boolean(builder, STEP_IS_NULL, ARGUMENTS(result));

		result = emit_select(builder, emit_boolean(builder, STEP_OR, ARGUMENTS(is_null, wins)),
							 next, result);
	}
	return result;
}

/* A cast "without function" may take an integer's bits as a float's. */
static int
compile_relabel(ProgramBuilder *builder, const RelabelType *relabel)
{
	if (value_type_of(relabel->resulttype).kind !=
		value_type_of(exprType((Node *) relabel->arg)).kind)
		return NO_REGISTER;
	return compile_expression(builder, relabel->arg);
}

static int
compile_cast_by_text(ProgramBuilder *builder, const CoerceViaIO *cast)
{
	Oid source = exprType((Node *) cast->arg);

	if ((source != INT2OID && source != INT4OID && source != INT8OID) ||
		(cast->resulttype != TEXTOID && cast->resulttype != VARCHAROID))
		return NO_REGISTER;
	return emit_conversion(builder, text_of_int, VALUE_BYTES,
						   compile_expression(builder, cast->arg));
}

/* Returns NO_REGISTER before it has compiled any argument, or not at all. */
static int
compile_natively(ProgramBuilder *builder, Expr *node)
{
	const Const *constant = (const Const *) node;
	const FuncExpr *function = (const FuncExpr *) node;
	const NullTest *test = (const NullTest *) node;

	switch (nodeTag(node))
	{
		case T_Var:
			return compile_var(builder, (Var *) node);
		case T_Const:
			return emit_constant(builder, constant->consttype, constant->constvalue,
								 constant->constisnull);
		case T_Param:
			builder->has_parameter = true;
			return param_is_scalar((Node *) node) ? compile_scalar(builder, (Param *) node)
												  : NO_REGISTER;
		case T_FuncExpr:
			return compile_call(builder, function->funcid, function->funcresulttype,
								function->inputcollid, function->args);
		case T_OpExpr:
			return compile_operator(builder, (OpExpr *) node);
		case T_DistinctExpr:
		case T_NullIfExpr:
			return compile_around_equality(builder, (OpExpr *) node);
		case T_ScalarArrayOpExpr:
			return compile_array_comparison(builder, (ScalarArrayOpExpr *) node);
		case T_BoolExpr:
			return compile_connective(builder, (BoolExpr *) node);
		case T_BooleanTest:
			return compile_boolean_test(builder, (BooleanTest *) node);
		case T_NullTest:
			return test->argisrow
					   ? NO_REGISTER
					   : emit_test(builder, STEP_IS_NULL, test->nulltesttype == IS_NOT_NULL,
								   compile_expression(builder, test->arg));
		case T_CaseExpr:
			return compile_case(builder, (CaseExpr *) node);
		case T_CoalesceExpr:
			return compile_coalesce(builder, (CoalesceExpr *) node);
		case T_MinMaxExpr:
			return compile_extreme(builder, (MinMaxExpr *) node);
		case T_RelabelType:
			return compile_relabel(builder, (RelabelType *) node);
		case T_CollateExpr:
			return compile_expression(builder, ((CollateExpr *) node)->arg);
		case T_CoerceViaIO:
			return compile_cast_by_text(builder, (CoerceViaIO *) node);
		default:
			return NO_REGISTER;
	}
}

int
compile_expression(ProgramBuilder *builder, Expr *expression)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();

	int result = compile_natively(builder, expression);

	return result != NO_REGISTER ? result : compile_on_backend(builder, expression, false);
}
