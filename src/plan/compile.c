/* Building a Program's list of steps, and reading from one what an expression may do. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "kernels/decimal.h"
#include "plan/compile_steps.h"

/* How far back an equal step is looked for, which keeps compiling linear. */
#define SHARING_WINDOW 256

static void
bound_by_typmod(Step *step, int32 typmod)
{
	int precision;
	int scale;

	if (!numeric_typmod_parts(typmod, &precision, &scale) || scale > DECIMAL_MAX_SCALE)
		return;
	step->scale = scale;
	if (precision <= 18)
	{
		step->maximum = (int64) decimal_powers[precision] - 1;
		step->minimum = -step->maximum;
	}
}

bool
numeric_typmod_parts(int32 typmod, int *precision, int *scale)
{
	*precision = (typmod - VARHDRSZ) >> 16;
	*scale = (typmod - VARHDRSZ) & 0x7FF;

	/* The scale is a signed number of 11 bits. */
	return typmod >= VARHDRSZ && *scale < 0x400;
}

Step
step_of_type(StepOperation operation, Oid type, int32 typmod)
{
	ValueType value_type = type == BOOLOID ? (ValueType){VALUE_INT, 1, true} : value_type_of(type);
	Step step = {.operation = operation,
				 .kind = value_type.kind,
				 .bits = value_type.by_value ? 8 * value_type.length : 64,
				 .scale = UNKNOWN_SCALE,
				 .minimum = INT64_MIN,
				 .maximum = INT64_MAX};

	if (step.kind == VALUE_INT)
	{
		step.maximum = type == BOOLOID ? 1 : INT64_MAX >> (64 - step.bits);
		step.minimum = type == BOOLOID ? 0 : -step.maximum - 1;
	}
	else if (step.kind == VALUE_NUMERIC)
	{
		getBaseTypeAndTypmod(type, &typmod);
		bound_by_typmod(&step, typmod);
	}
	return step;
}

static bool
guard_is_within(const ProgramBuilder *builder, int guard, int outer)
{
	while (guard != outer && guard != NO_GUARD)
		guard = builder->steps[guard].guard;
	return guard == outer;
}

/* Whether the register of `old` can stand in for that of `new`. */
static bool
step_covers(const ProgramBuilder *builder, const Step *old, const Step *new)
{
	return old->operation == new->operation && old->argument_count == new->argument_count &&
		   old->input == new->input && old->value.word == new->value.word &&
		   old->kind == new->kind && old->bits == new->bits && old->is_null == new->is_null &&
		   old->kernel == new->kernel && old->option == new->option && old->data == new->data &&
		   old->collation == new->collation &&
		   (new->argument_count == 0 ||
			memcmp(old->arguments, new->arguments, sizeof(int) * new->argument_count) == 0) &&
		   (new->kind != VALUE_BYTES || string_equal(&old->value.string, &new->value.string)) &&
		   (new->operation == STEP_GUARD ? old->guard == new->guard
										 : guard_is_within(builder, new->guard, old->guard));
}

static int
add_step(ProgramBuilder *builder, const Step *step)
{
	int oldest = Max(builder->step_count - SHARING_WINDOW, 0);

	for (int i = 0; i < step->argument_count; i++)
		oldest = Max(oldest, step->arguments[i] + 1);
	for (int i = builder->step_count - 1; i >= oldest; i--)
		if (step_covers(builder, &builder->steps[i], step))
			return i;
	if (builder->step_count == builder->step_capacity)
	{
		builder->step_capacity *= 2;
		builder->steps = repalloc(builder->steps, sizeof(Step) * builder->step_capacity);
	}

	Step *added = &builder->steps[builder->step_count];

	*added = *step;
	added->arguments = palloc(sizeof(int) * step->argument_count);
	for (int i = 0; i < step->argument_count; i++)
		added->arguments[i] = step->arguments[i];
	return builder->step_count++;
}

Scope *
scope_where(ProgramBuilder *builder, int tested, StepOperation test, bool is_negated)
{
	Scope *scope = palloc(sizeof(Scope));

	*scope = (Scope){builder->scope, tested, test, is_negated, NO_GUARD};
	return scope;
}

static int
guard_of(ProgramBuilder *builder, Scope *scope)
{
	if (scope == NULL)
		return NO_GUARD;
	if (scope->guard != NO_GUARD)
		return scope->guard;
	check_stack_depth();

	Step step = step_of_type(STEP_GUARD, BOOLOID, -1);
	int condition = scope->tested;

	if (scope->test != STEP_IS_TRUE || scope->is_negated)
		condition = emit_boolean(builder, scope->test, ARGUMENTS(condition));
	if (scope->is_negated)
		condition = emit_boolean(builder, STEP_NOT, ARGUMENTS(condition));
	step.guard = guard_of(builder, scope->outer);
	step.argument_count = 1;
	step.arguments = &condition;
	return scope->guard = add_step(builder, &step);
}

/* Other steps are cheaper to compute for all rows than to keep from some. */
static bool
needs_guard(const Step *step)
{
	return step->can_fail || step->per_entry || step->operation == STEP_SCALAR ||
		   step->operation == STEP_BACKEND ||
		   (step->fallback != NULL && step->scale == UNKNOWN_SCALE);
}

int
emit(ProgramBuilder *builder, Step step, int argument_count, const int *arguments)
{
	step.argument_count = argument_count;
	step.arguments = unconstify(int *, arguments);
	step.per_entry |= step.operation == STEP_KERNEL;
	step.guard = needs_guard(&step) ? guard_of(builder, builder->scope) : NO_GUARD;
	step.is_constant = step.operation != STEP_INPUT && !step.is_volatile;
	for (int i = 0; i < argument_count; i++)
		step.is_constant &= builder->steps[arguments[i]].is_constant;
	return add_step(builder, &step);
}

int
emit_boolean(ProgramBuilder *builder, StepOperation operation, int argument_count,
			 const int *arguments)
{
	Step step = step_of_type(operation, BOOLOID, -1);

	step.per_entry = argument_count == 2 && builder->steps[arguments[0]].kind == VALUE_BYTES;
	return emit(builder, step, argument_count, arguments);
}

int
emit_constant(ProgramBuilder *builder, Oid type, Datum datum, bool is_null)
{
	Step step = step_of_type(STEP_CONSTANT, type, -1);

	step.is_null = is_null;
	if (is_null)
		return emit(builder, step, 0, NULL);
	step.value = value_from_datum(value_type_of(type), datum, builder->arena);
	if (step.kind == VALUE_INT)
		step.minimum = step.maximum = step.value.word;
	else if (step.kind == VALUE_NUMERIC && !decimal_is_boxed(step.value.word))
	{
		step.scale = decimal_tag(step.value.word);
		step.minimum = step.maximum = decimal_digits(step.value.word);
	}
	return emit(builder, step, 0, NULL);
}

int
emit_conversion(ProgramBuilder *builder, Kernel kernel, ValueKind kind, int argument)
{
	if (kernel == NULL)
		return argument;

	Step step = step_of_type(STEP_KERNEL, kind == VALUE_BYTES ? BYTEAOID : INT8OID, -1);

	step.kernel = kernel;
	return emit(builder, step, ARGUMENTS(argument));
}

ProgramBuilder *
program_begin(Compiler *compiler, List *inputs)
{
	ProgramBuilder *builder = palloc0(sizeof(ProgramBuilder));

	builder->compiler = compiler;
	builder->arena = palloc0(sizeof(Arena));
	builder->arena->pool = compiler != NULL ? compiler->pool : NULL;
	builder->inputs = inputs;
	builder->step_capacity = 16;
	builder->steps = palloc(sizeof(Step) * builder->step_capacity);
	return builder;
}

int
compile_whole(ProgramBuilder *builder, Expr *expression)
{
	if (contain_volatile_functions((Node *) expression))
		return compile_on_backend(builder, expression, true);
	return compile_expression(builder, expression);
}

int
add_output(ProgramBuilder *builder, int result)
{
	builder->outputs = lappend_int(builder->outputs, result);
	return list_length(builder->outputs) - 1;
}

int
program_add_value(ProgramBuilder *builder, Expr *expression)
{
	return add_output(builder, compile_whole(builder, expression));
}

/* As in a list of quals, a conjunct is not evaluated where an earlier one is NULL. */
static void
narrow_scope(ProgramBuilder *builder, Expr *condition)
{
	ListCell *cell;

	check_stack_depth();
	if (!is_andclause(condition))
		builder->scope =
			scope_where(builder, compile_whole(builder, condition), STEP_IS_TRUE, false);
	else
		foreach (cell, ((BoolExpr *) condition)->args)
			narrow_scope(builder, lfirst(cell));
	guard_of(builder, builder->scope);
}

int
program_open_guard(ProgramBuilder *builder, Expr *condition)
{
	builder->outer_scopes = lappend(builder->outer_scopes, builder->scope);
	narrow_scope(builder, condition);
	return add_output(builder, builder->scope->guard);
}

void
program_close_guard(ProgramBuilder *builder)
{
	builder->scope = llast(builder->outer_scopes);
	builder->outer_scopes = list_delete_last(builder->outer_scopes);
}

const Program *
program_end(ProgramBuilder *builder)
{
	Program whole = {.steps = builder->steps, .step_count = builder->step_count};
	int *outputs = palloc(sizeof(int) * list_length(builder->outputs));

	for (int i = 0; i < list_length(builder->outputs); i++)
		outputs[i] = list_nth_int(builder->outputs, i);

	const Program *program = program_slice(&whole, outputs, list_length(builder->outputs), palloc);

	pfree(builder->steps);
	return program;
}

List *
program_backend_calls(const Program *program)
{
	List *names = NIL;

	for (int i = 0; i < program->step_count; i++)
		if (program->steps[i].operation == STEP_BACKEND && !program->steps[i].is_constant)
			names =
				list_concat_unique(names, ((const BackendWork *) program->steps[i].data)->names);

	ListCell *cell;

	foreach (cell, names)
		lfirst(cell) = strVal(lfirst(cell));
	return names;
}

/* The steps of `expression`, which cannot be run, and last until the next call. */
static Program
sketch(Expr *expression, int *result)
{
	static MemoryContext context;
	static Arena arena;

	if (context == NULL)
	{
		arena.pool = pool_create(SIZE_MAX);
		context = AllocSetContextCreate(TopMemoryContext, "laser sketch", ALLOCSET_DEFAULT_SIZES);
	}
	MemoryContextReset(context);
	arena_release(&arena);

	MemoryContext caller = MemoryContextSwitchTo(context);
	ProgramBuilder *builder = program_begin(NULL, NIL);

	builder->arena = &arena;
	*result = compile_whole(builder, expression);
	MemoryContextSwitchTo(caller);
	return (Program){.steps = builder->steps, .step_count = builder->step_count};
}

bool
expression_can_fail(Expr *expression)
{
	int result;
	Program program = sketch(expression, &result);

	for (int i = 0; i < program.step_count; i++)
		if (program.steps[i].can_fail)
			return true;
	return false;
}

bool
expression_can_throw(Expr *expression)
{
	int result;
	Program program = sketch(expression, &result);

	for (int i = 0; i < program.step_count; i++)
		if (step_can_throw(&program.steps[i]))
			return true;
	return false;
}

bool
expression_calls_backend(Expr *expression)
{
	int result;
	Program program = sketch(expression, &result);

	return program_calls_backend(&program);
}

static bool
has_uncompilable_node(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Aggref) || IsA(node, WindowFunc) || IsA(node, GroupingFunc) ||
			IsA(node, SubPlan) || (IsA(node, Var) && ((Var *) node)->varattno != 1) ||
			expression_tree_walker(node, has_uncompilable_node, context));
}

/* Whether the result is one of the values of the argument. */
static bool
picks_a_value(const Aggref *call)
{
	return call->aggfnoid == InvalidOid || call->aggfnoid == F_MIN_NUMERIC ||
		   call->aggfnoid == F_MAX_NUMERIC || call->aggfnoid == F_MIN_BPCHAR ||
		   call->aggfnoid == F_MAX_BPCHAR;
}

int32
expression_typmod(Expr *expression)
{
	if (IsA(expression, Aggref) && ((Aggref *) expression)->aggsplit == AGGSPLIT_SIMPLE &&
		picks_a_value((Aggref *) expression))
		expression = linitial_node(TargetEntry, ((Aggref *) expression)->args)->expr;

	int32 typmod = exprTypmod((Node *) expression);

	if (typmod >= 0 || IsA(expression, Var) || exprType((Node *) expression) != NUMERICOID ||
		has_uncompilable_node((Node *) expression, NULL))
		return typmod;

	int result;
	Program program = sketch(expression, &result);
	const Step *step = &program.steps[result];
	int precision = Max(step->scale, 1);

	if (step->scale == UNKNOWN_SCALE || step->minimum == INT64_MIN || step->maximum == INT64_MAX)
		return -1;
	while (Max(step->maximum, -step->minimum) >= decimal_powers[precision])
		precision++;
	return (precision << 16 | step->scale) + VARHDRSZ;
}
