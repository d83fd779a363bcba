#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "bridge/datum.h"
#include "bridge/hosted_aggregate.h"
#include "bridge/settings.h"
#include "runtime/crew.h"

/* The state is NULL because no row has set it: a strict function takes the first input instead. */
#define FLAG_UNSET 3

struct AggregateHost
{
	/* Only what AggCheckCallContext() and its relatives read is filled in. */
	AggState *node;
	List *names;
	int64 rows_since_check;
};

typedef struct HostedAggregate
{
	Accumulator accumulator;
	AggregateHost *host;
	AggStatePerTransData description; /* for AggGetAggref() and AggStateIsShared() */

	ValueType *argument_types;
	ValueType state_type;
	ValueType result_type;
	NullableDatum initial;
	FunctionCallInfo transition;
	FunctionCallInfo final; /* NULL if the state is the result */
} HostedAggregate;

typedef struct HostedUpdate
{
	const HostedAggregate *aggregate;
	const Feed *feed;
} HostedUpdate;

AggregateHost *
aggregate_host_create(PlanState *parent)
{
	AggregateHost *host = palloc0(sizeof(AggregateHost));

	host->node = makeNode(AggState);
	host->node->ss.ps.state = parent->state;
	host->node->curaggcontext = CreateWorkExprContext(parent->state);
	host->node->tmpcontext = CreateExprContext(parent->state);
	return host;
}

void
aggregate_host_reset(AggregateHost *host)
{
	ReScanExprContext(host->node->curaggcontext);
}

List *
aggregate_host_names(const AggregateHost *host)
{
	return host->names;
}

static MemoryContext
state_memory(const AggregateHost *host)
{
	return host->node->curaggcontext->ecxt_per_tuple_memory;
}

/* Readies the host for a call of one of the aggregate's functions. */
static void
begin_call(const HostedAggregate *aggregate)
{
	AggState *node = aggregate->host->node;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(node->tmpcontext);
	MemoryContextSwitchTo(node->tmpcontext->ecxt_per_tuple_memory);
	node->curpertrans = (AggStatePerTrans) &aggregate->description;
}

/* A copy that outlasts the call, unless the value is an expanded object that already does. */
static Datum
keep_state(const HostedAggregate *aggregate, Datum value)
{
	MemoryContext memory = state_memory(aggregate->host);
	ValueType type = aggregate->state_type;

	if (type.by_value || (DatumIsReadWriteExpandedObject(value, false, type.length) &&
						  MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == memory))
		return value;

	MemoryContext caller = MemoryContextSwitchTo(memory);

	value = datumCopy(value, false, type.length);
	MemoryContextSwitchTo(caller);
	return value;
}

static void
replace_state(const HostedAggregate *aggregate, char *states, NullableDatum next)
{
	Datum *state = STATE_OF(Datum, &aggregate->accumulator, states);
	uint8 *flag = aggregate_flag(&aggregate->accumulator, states);
	Datum previous = *state;
	bool had_value = *flag == FLAG_VALUE;

	if (had_value && !next.isnull && next.value == previous)
		return;
	*state = next.isnull ? 0 : keep_state(aggregate, next.value);
	*flag = next.isnull ? FLAG_NULL : FLAG_VALUE;
	if (!had_value || aggregate->state_type.by_value)
		return;
	if (DatumIsReadWriteExpandedObject(previous, false, aggregate->state_type.length))
		DeleteExpandedObject(previous);
	else
		pfree(DatumGetPointer(previous));
}

static NullableDatum
current_state(const HostedAggregate *aggregate, char *states)
{
	uint8 *flag = aggregate_flag(&aggregate->accumulator, states);

	if (*flag == FLAG_EMPTY && aggregate->initial.isnull)
		*flag = FLAG_UNSET;
	else if (*flag == FLAG_EMPTY)
		replace_state(aggregate, states, aggregate->initial);
	return (NullableDatum){*STATE_OF(Datum, &aggregate->accumulator, states), *flag != FLAG_VALUE};
}

static NullableDatum
invoke(FunctionCallInfo call)
{
	NullableDatum result;

	call->isnull = false;
	result.value = FunctionCallInvoke(call);
	result.isnull = call->isnull;
	return result;
}

static bool
is_strict_with_null(FunctionCallInfo call, int first)
{
	for (int i = first; call->flinfo->fn_strict && i < call->nargs; i++)
		if (call->args[i].isnull)
			return true;
	return false;
}

static void
advance(const HostedAggregate *aggregate, char *states, const Vector *arguments, int row)
{
	FunctionCallInfo call = aggregate->transition;

	begin_call(aggregate);
	for (int i = 0; i < aggregate->accumulator.argument_count; i++)
	{
		ValueType type = aggregate->argument_types[i];
		const char *value = (const char *) arguments[i].values + row * value_width(type.kind);
		bool is_null = arguments[i].nulls != NULL && arguments[i].nulls[row];

		call->args[i + 1] = (NullableDatum){is_null ? 0 : value_to_datum(type, value), is_null};
	}
	if (is_strict_with_null(call, 1))
		return;
	call->args[0] = current_state(aggregate, states);
	if (!is_strict_with_null(call, 0))
		replace_state(aggregate, states, invoke(call));
	else if (*aggregate_flag(&aggregate->accumulator, states) == FLAG_UNSET)
		replace_state(aggregate, states, call->args[1]);
}

/* Adding up the contexts can take a step per group, so it is not done for every batch. */
static void
check_memory(AggregateHost *host, int rows)
{
	host->rows_since_check += rows;
	if (host->rows_since_check < 16 * BATCH_CAPACITY &&
		state_memory(host)->mem_allocated <= setting_memory_limit())
		return;
	host->rows_since_check = 0;
	if (MemoryContextMemAllocated(state_memory(host), true) > setting_memory_limit())
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("the states of aggregate %s need more than laser.memory_limit",
					   (char *) linitial(host->names)),
				errhint("Raise laser.memory_limit, or set laser.mode to off for this query."));
}

static void
update_on_backend(void *argument)
{
	const HostedUpdate *update = argument;
	MemoryContext caller = CurrentMemoryContext;

	for (int i = 0; i < update->feed->count; i++)
		advance(update->aggregate, update->feed->states[i], update->feed->arguments, i);
	MemoryContextSwitchTo(caller);
	check_memory(update->aggregate->host, update->feed->count);
}

static void
hosted_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	on_backend(update_on_backend, &(HostedUpdate){(const HostedAggregate *) accumulator, feed});
}

static const AccumulatorMethods hosted_methods = {
	.size = sizeof(Datum), .has_flag = true, .update = hosted_update};

static NullableDatum
result_of(const HostedAggregate *aggregate, char *states)
{
	FunctionCallInfo call = aggregate->final;

	begin_call(aggregate);

	NullableDatum state = current_state(aggregate, states);

	if (call == NULL)
		return state;
	state.value =
		MakeExpandedObjectReadOnly(state.value, state.isnull, aggregate->state_type.length);
	call->args[0] = state;
	return is_strict_with_null(call, 0) ? (NullableDatum){.isnull = true} : invoke(call);
}

static void
finish_on_backend(void *argument)
{
	const Finishing *finishing = argument;
	const HostedAggregate *aggregate = (const HostedAggregate *) finishing->call->main;
	size_t width = value_width(aggregate->result_type.kind);
	MemoryContext caller = CurrentMemoryContext;

	for (int i = 0; i < finishing->count; i++)
	{
		NullableDatum result = result_of(aggregate, finishing->states[i]);
		Value value = {0};

		if (!result.isnull)
			value =
				value_from_datum(aggregate->result_type, result.value, &finishing->lane->results);
		memcpy((char *) finishing->values + i * width, &value, width);
		finishing->nulls[i] = result.isnull;
	}
	MemoryContextSwitchTo(caller);
}

void
finish_hosted(const Finishing *finishing)
{
	on_backend(finish_on_backend, (void *) finishing);
}

/* All of its arguments start as NULL. */
static FunctionCallInfo
prepare_call(const HostedAggregate *aggregate, Expr *expression)
{
	FuncExpr *function = castNode(FuncExpr, expression);
	int argument_count = list_length(function->args);
	FmgrInfo *info = palloc(sizeof(FmgrInfo));
	FunctionCallInfo call = palloc(SizeForFunctionCallInfo(argument_count));

	fmgr_info(function->funcid, info);
	fmgr_info_set_expr((Node *) function, info);
	InitFunctionCallInfoData(*call, info, argument_count, function->inputcollid,
							 (Node *) aggregate->host->node, NULL);
	for (int i = 0; i < argument_count; i++)
		call->args[i] = (NullableDatum){.isnull = true};
	return call;
}

static NullableDatum
initial_state(HeapTuple row, Oid state_type)
{
	NullableDatum initial;
	Datum literal = SysCacheGetAttr(AGGFNOID, row, Anum_pg_aggregate_agginitval, &initial.isnull);
	Oid input;
	Oid parameter;

	initial.value = 0;
	if (initial.isnull)
		return initial;
	getTypeInputInfo(state_type, &input, &parameter);
	initial.value = OidInputFunctionCall(input, TextDatumGetCString(literal), parameter, -1);
	return initial;
}

static void
prepare_functions(HostedAggregate *aggregate, Aggref *call, HeapTuple row)
{
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(row);
	Oid types[FUNC_MAX_ARGS];
	int type_count = get_aggregate_argtypes(call, types);
	int direct_count = list_length(call->aggdirectargs);
	Oid state_type =
		resolve_aggregate_transtype(call->aggfnoid, form->aggtranstype, types, type_count);
	Expr *expression;

	aggregate->state_type = value_type_of(state_type);
	aggregate->initial = initial_state(row, state_type);
	build_aggregate_transfn_expr(types, type_count, direct_count, call->aggvariadic, state_type,
								 call->inputcollid, form->aggtransfn, InvalidOid, &expression,
								 NULL);
	aggregate->transition = prepare_call(aggregate, expression);
	if (!OidIsValid(form->aggfinalfn))
		return;
	build_aggregate_finalfn_expr(types, 1 + (form->aggfinalextra ? type_count : direct_count),
								 state_type, call->aggtype, call->inputcollid, form->aggfinalfn,
								 &expression);
	aggregate->final = prepare_call(aggregate, expression);
}

Accumulator *
hosted_accumulator(AggregateHost *host, const Aggref *call)
{
	HostedAggregate *aggregate = palloc0(sizeof(HostedAggregate));
	HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	ListCell *cell;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "aggregate %u has no row in pg_aggregate", call->aggfnoid);
	aggregate->accumulator.methods = &hosted_methods;
	aggregate->host = host;
	aggregate->description.aggref = copyObject(unconstify(Aggref *, call));
	aggregate->result_type = value_type_of(call->aggtype);
	aggregate->argument_types = palloc(sizeof(ValueType) * list_length(call->args));
	foreach (cell, call->args)
		aggregate->argument_types[foreach_current_index(cell)] =
			value_type_of(exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	prepare_functions(aggregate, aggregate->description.aggref, row);
	ReleaseSysCache(row);
	host->names = lappend(host->names, get_func_name(call->aggfnoid));
	return &aggregate->accumulator;
}
