/* What PostgreSQL computes for a Program: expressions with no kernel, and the deferred rows. */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "executor/execExpr.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "plan/compile_steps.h"

/* How many earlier expressions a new one is compared with. */
#define SHARING_WINDOW 32

/* A tree whose Vars are the step's arguments, as the columns of the inner tuple. */
typedef struct HostedExpression
{
	BackendWork work;
	Expr *tree;
	ExprState *state;
	ExprContext *context;
	ValueType *argument_types;
	ValueType result_type;
} HostedExpression;

/* Returns whether the operand is NULL. */
static bool
read_operand(const KernelCall *call, int operand, int row, ValueType type, Datum *datum)
{
	bool is_null = call->operands[operand].nulls != NULL && call->operands[operand].nulls[row];

	*datum = is_null ? (Datum) 0 : value_to_datum(type, value_at(call, operand, row, type.kind));
	return is_null;
}

static void
write_result(KernelCall *call, int row, ValueType type, Datum datum, bool is_null)
{
	if (is_null)
	{
		kernel_return_null(call, row);
		return;
	}

	Value value = value_from_datum(type, datum, call->arena);

	memcpy((char *) call->result + value_width(type.kind) * row, &value, value_width(type.kind));
}

/* If the error at hand is about data, makes it a Failure, which can wait until a row is needed. */
static bool
catch_as_failure(Failure *failure)
{
	ErrorData *error = CopyErrorData();
	Failure caught = {.cause = error};

	strlcpy(caught.sqlstate, unpack_sql_state(error->sqlerrcode), sizeof(caught.sqlstate));
	strlcpy(caught.message, error->message, sizeof(caught.message));
	if (!failure_is_about_data(&caught))
		return false;
	FlushErrorState();
	*failure = caught;
	return true;
}

/*
 * With no subtransaction, so only for PostgreSQL's own functions, which hold no lock or pin. The
 * error is kept in `lasting`.
 */
static void
run_catching(Kernel kernel, KernelCall *call, MemoryContext lasting)
{
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		kernel(call);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(lasting);
		if (!catch_as_failure(call->failure))
			PG_RE_THROW();
		MemoryContextSwitchTo(caller);
	}
	PG_END_TRY();
}

static void
evaluate_rows(KernelCall *call)
{
	const HostedExpression *hosted = call->data;
	TupleTableSlot *slot = hosted->context->ecxt_innertuple;
	MemoryContext caller = MemoryContextSwitchTo(hosted->context->ecxt_per_tuple_memory);

	for_each_row (row, call)
	{
		bool is_null;

		CHECK_FOR_INTERRUPTS();
		ExecClearTuple(slot);
		for (int i = 0; i < call->operand_count; i++)
			slot->tts_isnull[i] =
				read_operand(call, i, row, hosted->argument_types[i], &slot->tts_values[i]);
		ExecStoreVirtualTuple(slot);

		Datum datum = ExecEvalExpr(hosted->state, hosted->context, &is_null);

		write_result(call, row, hosted->result_type, datum, is_null);
		ResetExprContext(hosted->context);
	}
	MemoryContextSwitchTo(caller);
}

static void
evaluate_built_ins(KernelCall *call)
{
	const HostedExpression *hosted = call->data;

	run_catching(evaluate_rows, call, hosted->context->ecxt_per_query_memory);
}

/* Takes what laser computes out of a tree, and notes what the rest may do. */
typedef struct Cutter
{
	ProgramBuilder *builder;
	bool is_unconditional; /* the node at hand is evaluated whenever the tree is */
	List *registers;
	List *arguments; /* a Var for each */
	List *names;
	bool can_fail;
	bool is_self_contained; /* it runs no query, and no code of a user */
	bool is_repeatable;     /* equal arguments give equal results, and nothing else happens */
} Cutter;

static void
note_name(Cutter *cutter, char *name)
{
	cutter->names = list_append_unique(cutter->names, makeString(name));
}

/* Other stable functions may fail with a catalog open, or check a domain. */
static bool
is_self_contained(Oid function)
{
	switch (function)
	{
		case F_DATE_IN:
		case F_DATE_OUT:
		case F_TIME_IN:
		case F_TIMESTAMP_IN:
		case F_TIMESTAMP_OUT:
		case F_TIMESTAMPTZ_IN:
		case F_TIMESTAMPTZ_OUT:
		case F_INTERVAL_IN:
		case F_INTERVAL_OUT:
		case F_ENUM_OUT:
		case F_TO_CHAR_TIMESTAMP_TEXT:
		case F_TO_CHAR_TIMESTAMPTZ_TEXT:
		case F_TO_DATE:
		case F_TO_TIMESTAMP_TEXT_TEXT:
		case F_TO_NUMBER:
			return true;
		default:
			return function < FirstGenbkiObjectId &&
				   func_volatile(function) == PROVOLATILE_IMMUTABLE;
	}
}

static bool
note_function(Oid function, void *context)
{
	Cutter *cutter = context;

	note_name(cutter, get_func_name(function));
	cutter->can_fail |= !get_func_leakproof(function) && function != F_NOW &&
						function != F_TRANSACTION_TIMESTAMP && function != F_STATEMENT_TIMESTAMP;
	cutter->is_self_contained &= is_self_contained(function);
	cutter->is_repeatable &=
		function < FirstGenbkiObjectId || func_volatile(function) == PROVOLATILE_IMMUTABLE;
	return false;
}

static void
note_node(Cutter *cutter, Node *node)
{
	check_functions_in_node(node, note_function, cutter);
	switch (nodeTag(node))
	{
		case T_Param:
			cutter->builder->has_parameter = true;

			/* The first read of any other PARAM_EXEC may run a plan. */
			if (((Param *) node)->paramkind == PARAM_EXEC && !param_is_scalar(node))
			{
				cutter->is_self_contained = false;
				cutter->can_fail = true;
			}
			break;
		case T_List:
		case T_Const:
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_RowCompareExpr:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_CaseExpr:
		case T_CaseWhen:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_RelabelType:
		case T_RowExpr:
		case T_SQLValueFunction:
			break;
		case T_CoerceToDomain:
			cutter->is_repeatable = cutter->is_self_contained = false;
			cutter->can_fail = true;
			break;
		default:
			cutter->can_fail = true;
	}
}

/* A chain of functions without kernels is better left whole, for one hand-over. */
static bool
is_worth_compiling(Node *node)
{
	switch (nodeTag(node))
	{
		case T_FuncExpr:
			return native_function(((FuncExpr *) node)->funcid) != NULL;
		case T_OpExpr:
			return native_function(((OpExpr *) node)->opfuncid) != NULL;
		case T_BoolExpr:
		case T_CaseExpr:
		case T_CoalesceExpr:
			return true;
		default:
			return false;
	}
}

static Node *
take_as_argument(Cutter *cutter, Node *node)
{
	int result = compile_expression(cutter->builder, (Expr *) node);
	Var *argument = makeVar(INNER_VAR, 0, exprType(node), exprTypmod(node), exprCollation(node), 0);

	for (int i = 0; i < list_length(cutter->registers); i++)
		if (list_nth_int(cutter->registers, i) == result &&
			list_nth_node(Var, cutter->arguments, i)->vartype == argument->vartype)
		{
			argument->varattno = (AttrNumber) (i + 1);
			return (Node *) argument;
		}
	if (list_length(cutter->arguments) == PG_INT16_MAX)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX), errmsg("expression is too complex"));
	cutter->registers = lappend_int(cutter->registers, result);
	cutter->arguments = lappend(cutter->arguments, argument);
	argument->varattno = (AttrNumber) list_length(cutter->arguments);
	return (Node *) argument;
}

static Node *cut(Node *node, void *context);

static Node *
cut_below(Node *node, Cutter *cutter)
{
	bool was_unconditional = cutter->is_unconditional;

	note_node(cutter, node);
	cutter->is_unconditional &= IsA(node, List) || IsA(node, FuncExpr) || IsA(node, OpExpr) ||
								IsA(node, RelabelType) || IsA(node, CoerceViaIO) ||
								IsA(node, ArrayExpr) || IsA(node, RowExpr) ||
								IsA(node, ScalarArrayOpExpr);
	node = expression_tree_mutator(node, cut, cutter);
	cutter->is_unconditional = was_unconditional;
	return node;
}

static Node *
cut(Node *node, void *context)
{
	Cutter *cutter = context;

	if (node == NULL)
		return NULL;
	if (IsA(node, Var) || (cutter->is_unconditional && is_worth_compiling(node)))
		return take_as_argument(cutter, node);
	bool is_scalar = param_is_scalar(node);

	node = cut_below(node, cutter);
	if (is_scalar)
		((Param *) node)->paramkind = PARAM_EXTERN;
	return node;
}

/* PostgreSQL reads a Scalar itself, since only it knows whether a row needs one that has failed. */
static void
read_scalar(ExprState *state, ExprEvalStep *step, ExprContext *context)
{
	const Scalar *scalar = step->d.cparam.paramarg;

	if (scalar->failed)
		fail_with(&scalar->failure);
	*step->resnull = scalar->is_null;
	if (!scalar->is_null)
		*step->resvalue = value_to_datum(value_type_of(step->d.cparam.paramtype), &scalar->value);
}

static void
compile_parameter(ParamListInfo hook, Param *param, ExprState *state, Datum *value, bool *is_null)
{
	const Compiler *compiler = hook->paramCompileArg;
	ParamListInfo given = compiler->parent->state->es_param_list_info;
	ExprEvalStep step = {.opcode = EEOP_PARAM_EXTERN,
						 .resvalue = value,
						 .resnull = is_null,
						 .d.param = {.paramid = param->paramid, .paramtype = param->paramtype}};

	if (param->paramid < 0)
	{
		step.opcode = EEOP_PARAM_CALLBACK;
		step.d.cparam.paramfunc = read_scalar;
		step.d.cparam.paramarg = list_nth(compiler->scalars, -1 - param->paramid);
		step.d.cparam.paramtype = param->paramtype;
	}
	if (param->paramid > 0 && given != NULL && given->paramCompile != NULL)
		given->paramCompile(given, param, state, value, is_null);
	else
		ExprEvalPushStep(state, &step);
}

static void
prepare_to_run(HostedExpression *hosted, Compiler *compiler, List *arguments)
{
	ParamListInfo hook = makeParamList(0);

	hook->paramCompile = compile_parameter;
	hook->paramCompileArg = compiler;
	hosted->state = ExecInitExprWithParams(hosted->tree, hook);
	hosted->context = CreateExprContext(compiler->parent->state);
	hosted->context->ecxt_innertuple =
		MakeSingleTupleTableSlot(ExecTypeFromExprList(arguments), &TTSOpsVirtual);
	hosted->result_type = value_type_of(exprType((Node *) hosted->tree));
	hosted->argument_types = palloc(sizeof(ValueType) * list_length(arguments));
	for (int i = 0; i < list_length(arguments); i++)
		hosted->argument_types[i] = value_type_of(list_nth_node(Var, arguments, i)->vartype);
}

static const HostedExpression *
host(Cutter *cutter, Expr *tree, bool is_volatile)
{
	ProgramBuilder *builder = cutter->builder;
	int earlier = list_length(builder->backend_calls);

	for (int i = Max(earlier - SHARING_WINDOW, 0); i < earlier && !is_volatile; i++)
		if (equal(tree, ((HostedExpression *) list_nth(builder->backend_calls, i))->tree))
			return list_nth(builder->backend_calls, i);

	HostedExpression *hosted = palloc0(sizeof(HostedExpression));

	if (cutter->names == NIL)
		note_name(cutter, psprintf("%s expression", format_type_be(exprType((Node *) tree))));
	hosted->work.names = cutter->names;
	hosted->tree = tree;
	if (builder->compiler != NULL)
		prepare_to_run(hosted, builder->compiler, cutter->arguments);
	builder->backend_calls = lappend(builder->backend_calls, hosted);
	return hosted;
}

int
compile_on_backend(ProgramBuilder *builder, Expr *expression, bool is_volatile)
{
	Node *node = (Node *) expression;
	Cutter cutter = {.builder = builder,
					 .is_unconditional = !is_volatile,
					 .is_self_contained = !is_volatile,
					 .is_repeatable = true};
	Expr *tree = (Expr *) cut_below(node, &cutter);
	Step step = step_of_type(STEP_BACKEND, exprType(node), exprTypmod(node));
	int *arguments = palloc(sizeof(int) * list_length(cutter.registers));

	for (int i = 0; i < list_length(cutter.registers); i++)
		arguments[i] = list_nth_int(cutter.registers, i);
	fix_opfuncids((Node *) tree);
	step.kernel = cutter.is_self_contained ? evaluate_built_ins : evaluate_rows;
	step.data = host(&cutter, tree, is_volatile);
	step.can_fail = cutter.can_fail || is_volatile;
	step.is_volatile = is_volatile;
	step.per_entry = cutter.is_repeatable && !is_volatile;
	return emit(builder, step, list_length(cutter.registers), arguments);
}

bool
step_can_throw(const Step *step)
{
	return step->can_fail && step->kernel == evaluate_rows;
}

typedef struct Fallback
{
	Oid function;
	Oid collation;
} Fallback;

static void
call_for_deferred_rows(KernelCall *call)
{
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "laser row", ALLOCSET_DEFAULT_SIZES);
	const Fallback *fallback = call->data;
	LOCAL_FCINFO(arguments, MOST_NATIVE_ARGUMENTS);
	ValueType types[MOST_NATIVE_ARGUMENTS];
	FmgrInfo function;
	Oid *declared;
	int count;
	ValueType result_type =
		value_type_of(get_func_signature(fallback->function, &declared, &count));

	fmgr_info(fallback->function, &function);
	for (int i = 0; i < count; i++)
		types[i] = value_type_of(declared[i]);
	MemoryContextSwitchTo(per_row);
	for (int d = 0; d < call->deferred_count; d++)
	{
		int row = call->deferred[d];

		CHECK_FOR_INTERRUPTS();
		InitFunctionCallInfoData(*arguments, &function, count, fallback->collation, NULL, NULL);
		for (int i = 0; i < count; i++)
			arguments->args[i].isnull =
				read_operand(call, i, row, types[i], &arguments->args[i].value);

		Datum datum = FunctionCallInvoke(arguments);

		write_result(call, row, result_type, datum, arguments->isnull);
		MemoryContextReset(per_row);
	}
}

static void
compute_deferred_rows(KernelCall *call)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch = AllocSetContextCreate(caller, "laser fallback", ALLOCSET_SMALL_SIZES);

	MemoryContextSwitchTo(scratch);
	run_catching(call_for_deferred_rows, call,
				 GetMemoryChunkContext(unconstify(void *, call->data)));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
step_set_fallback(Step *step, Oid function, Oid collation)
{
	Fallback *fallback = palloc(sizeof(Fallback));

	*fallback = (Fallback){function, collation};
	step->fallback = compute_deferred_rows;
	step->fallback_data = fallback;
	step->collation = collation;
}
