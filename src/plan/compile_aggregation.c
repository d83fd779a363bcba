#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "bridge/hosted_aggregate.h"
#include "bridge/jit_library.h"
#include "bridge/settings.h"
#include "exec/aggregation_fusion.h"
#include "exec/loop_cache.h"
#include "plan/aggregate_catalog.h"
#include "plan/compile_aggregation.h"

typedef struct AggregationBuilder
{
	Compiler *compiler;
	ProgramBuilder *program;
	Aggregation *aggregation;
	List *accumulators;

	/* About the calls that have the FILTER at hand. */
	int guard;
	bool counts_nulls;
	List *arguments;        /* expressions */
	List *argument_outputs; /* where the program has them */
} AggregationBuilder;

static int
add_argument(AggregationBuilder *builder, Expr *expression)
{
	ListCell *known;
	ListCell *output;

	if (!contain_volatile_functions((Node *) expression))
		forboth (known, builder->arguments, output, builder->argument_outputs)
			if (equal(lfirst(known), expression))
				return lfirst_int(output);
	builder->arguments = lappend(builder->arguments, expression);
	builder->argument_outputs =
		lappend_int(builder->argument_outputs, program_add_value(builder->program, expression));
	return llast_int(builder->argument_outputs);
}

/* An accumulator with the guard at hand, which takes the rows that have a value. */
static Accumulator
accumulator_for(AggregationBuilder *builder, const List *values)
{
	int count = list_length(values);
	AggregateArgument *arguments = palloc(sizeof(AggregateArgument) * count);

	for (int i = 0; i < count; i++)
	{
		Expr *expression = list_nth(values, i);

		arguments[i] = (AggregateArgument){add_argument(builder, expression),
										   value_type_of(exprType((Node *) expression)).kind};
	}
	return (Accumulator){.choice = count > 0 ? ROWS_NOT_NULL : ROWS_ALL,
						 .guard = builder->guard,
						 .argument_count = count,
						 .arguments = arguments};
}

static bool
are_interchangeable(const Accumulator *a, const Accumulator *b)
{
	if (a->methods != b->methods || a->reduction != b->reduction || a->choice != b->choice ||
		a->guard != b->guard || a->ordering != b->ordering || a->is_max != b->is_max ||
		a->hosted != b->hosted || a->argument_count != b->argument_count)
		return false;
	for (int i = 0; i < a->argument_count; i++)
		if (a->arguments[i].output != b->arguments[i].output)
			return false;
	return true;
}

static const Accumulator *
share(AggregationBuilder *builder, Accumulator wanted)
{
	ListCell *cell;

	foreach (cell, builder->accumulators)
		if (are_interchangeable(lfirst(cell), &wanted))
			return lfirst(cell);

	Accumulator *accumulator = palloc(sizeof(Accumulator));

	*accumulator = wanted;
	builder->accumulators = lappend(builder->accumulators, accumulator);
	return accumulator;
}

/*
 * Where several calls count, they share one count of all rows and each counts only its NULLs,
 * which costs nothing in a batch that has none.
 */
static void
add_counts(AggregationBuilder *builder, Accumulator counter, AggregateCall *result)
{
	counter.methods = &count_accumulator;
	counter.reduction = REDUCE_COUNT;
	if (counter.argument_count > 0 && builder->counts_nulls)
	{
		counter.choice = ROWS_NULL;
		result->null_rows = share(builder, counter);
		counter.choice = ROWS_ALL;
		counter.argument_count = 0;
	}
	result->rows = share(builder, counter);
}

static void
make_extreme(const Aggref *call, Accumulator *accumulator)
{
	const Ordering *ordering = ordering_for(aggregate_definition(call->aggfnoid).aggsortop,
											call->aggtype, call->inputcollid, &accumulator->is_max);

	accumulator->methods = accumulator->arguments[0].kind == VALUE_BYTES
							   ? &extreme_string_accumulator
							   : &extreme_word_accumulator;
	if (ordering->method == ORDER_INT || ordering->method == ORDER_DECIMAL)
		accumulator->reduction = accumulator->is_max ? REDUCE_MAX : REDUCE_MIN;
	if (ordering->method == ORDER_INT)
		accumulator->methods = &word_accumulator;
	else
		accumulator->ordering = ordering;
	accumulator->keeps_first = call->aggtype == BPCHAROID;
}

static const Accumulator *
add_main(AggregationBuilder *builder, const Aggref *call, const AggregateRecipe *recipe,
		 Accumulator accumulator)
{
	accumulator.methods = recipe->methods;
	accumulator.reduction = recipe->reduction;
	if (recipe->traits & (AGGREGATE_ANY_VALUE | AGGREGATE_HOSTED) &&
		recipe->methods != &regression_accumulator)
		accumulator.choice = ROWS_ALL;
	if (recipe->traits & AGGREGATE_EXTREME)
		make_extreme(call, &accumulator);
	if (recipe->traits & AGGREGATE_ANY_VALUE)
		accumulator.methods = accumulator.arguments[0].kind == VALUE_BYTES ? &any_string_accumulator
																		   : &any_word_accumulator;
	return accumulator.methods != NULL ? share(builder, accumulator) : NULL;
}

static const Accumulator **
add_lists(AggregationBuilder *builder, const Aggref *call, const AggregateRecipe *recipe)
{
	List *values = list_concat(get_tlist_exprs(call->args, true), call->aggdirectargs);
	const Accumulator **lists = palloc0(list_length(values) * sizeof(Accumulator *));

	for (int i = 0; i < list_length(values); i++)
		if (i < list_length(call->args) || !IsA(list_nth(values, i), Const))
			lists[i] = add_main(builder, call, recipe,
								accumulator_for(builder, list_make1(list_nth(values, i))));
	return lists;
}

static const HostedAggregate *
add_hosted(AggregationBuilder *builder, const Aggref *call, const AggregateRecipe *recipe)
{
	if (builder->aggregation->host == NULL)
		builder->aggregation->host = aggregate_host_create(builder->compiler->parent);
	return hosted_aggregate(builder->aggregation->host, call, recipe->finish == finish_replayed);
}

static void
describe_ordered_set(const Aggref *call, AggregateCall *result)
{
	Node *argument = (Node *) linitial_node(TargetEntry, call->args)->expr;

	result->ordering =
		ordering_for(linitial_node(SortGroupClause, call->aggorder)->sortop, exprType(argument),
					 exprCollation(argument), &result->descending);
	if (call->aggdirectargs != NIL)
		result->fraction = DatumGetFloat8(linitial_node(Const, call->aggdirectargs)->constvalue);
}

/*
 * sqrt() picks a scale of its own. With as many more digits as the root has, and a few to spare,
 * its rounding cannot change the rounding that follows.
 */
static Decimal
square_root_at_scale(Decimal value, Arena *arena)
{
	if (decimal_class(value) != DECIMAL_FINITE)
		return value;

	ValueType numeric = value_type_of(NUMERICOID);
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "laser square root", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Datum square = value_to_datum(numeric, &value);
	int scale = DatumGetInt32(DirectFunctionCall1(numeric_scale, square));
	int length = (int) strlen(DatumGetCString(DirectFunctionCall1(numeric_out, square)));
	Datum longer = DirectFunctionCall2(numeric_round, square, Int32GetDatum(scale + length + 4));
	Datum root = DirectFunctionCall2(numeric_round, DirectFunctionCall1(numeric_sqrt, longer),
									 Int32GetDatum(scale));

	value = value_from_datum(numeric, root, arena).word;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return value;
}

static AggregateCall
compile_call(AggregationBuilder *builder, const Aggref *call)
{
	const AggregateRecipe *recipe = aggregate_recipe(call);
	bool is_replayed = recipe->finish == finish_replayed;
	Accumulator inputs =
		accumulator_for(builder, is_replayed ? NIL : get_tlist_exprs(call->args, true));
	AggregateCall result = {.finish = recipe->finish,
							.kind = value_type_of(call->aggtype).kind,
							.of_sample = recipe->traits & AGGREGATE_OF_SAMPLE,
							.takes_root = recipe->traits & AGGREGATE_TAKES_ROOT,
							.square_root = square_root_at_scale};

	if (OidIsValid(call->aggfnoid))
		InvokeFunctionExecuteHook(call->aggfnoid);
	if (recipe->traits & AGGREGATE_HOSTED)
		result.hosted = add_hosted(builder, call, recipe);
	if (recipe->methods == &hosted_accumulator)
		inputs.hosted = result.hosted;
	/* First, for it gives up on a value before a sum can overflow in PostgreSQL's arithmetic. */
	if (recipe->traits & AGGREGATE_SQUARES)
	{
		inputs.methods = &squares_accumulator;
		result.squares = share(builder, inputs);
	}
	if (is_replayed)
		result.lists = add_lists(builder, call, recipe);
	else
		result.main = add_main(builder, call, recipe, inputs);
	if (recipe->traits & AGGREGATE_SORTS)
		describe_ordered_set(call, &result);
	if (recipe->traits & AGGREGATE_COUNTS)
		add_counts(builder, inputs, &result);
	return result;
}

/* The positions of the calls that can share the FILTER of call number `first`. */
static List *
calls_with_same_filter(List *calls, int first)
{
	Expr *filter = list_nth_node(Aggref, calls, first)->aggfilter;
	List *positions = list_make1_int(first);

	if (contain_volatile_functions((Node *) filter))
		return positions;
	for (int i = first + 1; i < list_length(calls); i++)
		if (equal(list_nth_node(Aggref, calls, i)->aggfilter, filter))
			positions = lappend_int(positions, i);
	return positions;
}

static void
compile_calls(AggregationBuilder *builder, List *calls, List *positions, AggregateCall *results)
{
	Expr *filter = list_nth_node(Aggref, calls, linitial_int(positions))->aggfilter;
	int outer_guard = builder->guard;
	int counting = 0;
	ListCell *cell;

	foreach (cell, positions)
		if (aggregate_recipe(list_nth(calls, lfirst_int(cell)))->traits & AGGREGATE_COUNTS)
			counting++;
	builder->counts_nulls = counting > 1;
	builder->arguments = builder->argument_outputs = NIL;
	if (filter != NULL)
		builder->guard = program_open_guard(builder->program, filter);
	foreach (cell, positions)
		results[lfirst_int(cell)] = compile_call(builder, list_nth(calls, lfirst_int(cell)));
	if (filter != NULL)
		program_close_guard(builder->program);
	builder->guard = outer_guard;
}

/* The words come first, then the flags. */
static void
lay_out_states(Aggregation *aggregation, List *accumulators)
{
	int count = list_length(accumulators);
	Accumulator **array = palloc(sizeof(Accumulator *) * count);
	int size = 0;

	for (int i = 0; i < count; i++)
	{
		array[i] = list_nth(accumulators, i);
		array[i]->offset = size;
		size += array[i]->methods->size;
	}
	for (int i = 0; i < count; i++)
		if (array[i]->methods->has_flag)
			array[i]->flag_offset = size++;
	aggregation->accumulators = (const Accumulator *const *) array;
	aggregation->accumulator_count = count;
	aggregation->state_size = TYPEALIGN(sizeof(int64), size);
}

const Aggregation *
compile_aggregation(Compiler *compiler, List *inputs, Expr *filter, List *calls)
{
	Aggregation *aggregation = palloc0(sizeof(Aggregation));
	AggregateCall *results = palloc0(sizeof(AggregateCall) * list_length(calls));
	AggregationBuilder builder = {.compiler = compiler,
								  .program = program_begin(compiler, inputs),
								  .aggregation = aggregation,
								  .guard = NO_GUARD};

	if (filter != NULL)
		builder.guard = program_open_guard(builder.program, filter);
	for (int i = 0; i < list_length(calls); i++)
		if (results[i].finish == NULL)
			compile_calls(&builder, calls, calls_with_same_filter(calls, i), results);
	if (filter != NULL)
		program_close_guard(builder.program);

	aggregation->program = program_end(builder.program);
	aggregation->calls = results;
	aggregation->call_count = list_length(calls);
	lay_out_states(aggregation, builder.accumulators);
	if (setting_jit() != JIT_OFF)
	{
		loop_cache_start(jit_library_load);
		aggregation->fusion = fusion_plan(aggregation, setting_jit() == JIT_ALWAYS, palloc);
	}
	return aggregation;
}

void
aggregation_forget_groups(const Aggregation *aggregation)
{
	if (aggregation->host != NULL)
		aggregate_host_reset(aggregation->host);
}

List *
aggregation_backend_calls(const Aggregation *aggregation)
{
	List *names = program_backend_calls(aggregation->program);

	return aggregation->host ? list_concat_copy(names, aggregate_host_names(aggregation->host))
							 : names;
}
