#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_agg.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "bridge/datum.h"
#include "bridge/hosted_aggregate.h"
#include "bridge/settings.h"
#include "exec/aggregate_list.h"
#include "runtime/crew.h"

/* The state is NULL because no row has set it: a strict function takes the first input instead. */
#define FLAG_UNSET 3

struct AggregateHost
{
	/* Only what AggCheckCallContext() and its relatives read is filled in. */
	AggState *node;
	AggState *replay_node; /* its memory holds one state at a time */
	List *names;
	int64 rows_since_check;
};

struct HostedAggregate
{
	AggregateHost *host;
	AggState *node;
	AggStatePerTransData description; /* for AggGetAggref() and AggStateIsShared() */

	ValueType *argument_types;
	ValueType state_type;
	ValueType result_type;
	NullableDatum initial;
	FunctionCallInfo transition;
	FunctionCallInfo final; /* NULL if the state is the result */
};

/* Where a group's state is. */
typedef struct HostedState
{
	Datum *value;
	uint8 *flag;
} HostedState;

typedef struct HostedUpdate
{
	const Accumulator *accumulator;
	const Feed *feed;
} HostedUpdate;

static AggState *
stand_in_node(EState *estate)
{
	AggState *node = makeNode(AggState);

	node->ss.ps.state = estate;
	node->curaggcontext = CreateWorkExprContext(estate);
	node->tmpcontext = CreateExprContext(estate);
	return node;
}

AggregateHost *
aggregate_host_create(PlanState *parent)
{
	AggregateHost *host = palloc0(sizeof(AggregateHost));

	host->node = stand_in_node(parent->state);
	host->replay_node = stand_in_node(parent->state);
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
state_memory(const AggState *node)
{
	return node->curaggcontext->ecxt_per_tuple_memory;
}

/* Readies the host for a call of one of the aggregate's functions. */
static void
begin_call(const HostedAggregate *aggregate)
{
	AggState *node = aggregate->node;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(node->tmpcontext);
	MemoryContextSwitchTo(node->tmpcontext->ecxt_per_tuple_memory);
	node->curpertrans = (AggStatePerTrans) &aggregate->description;
}

/* A copy that outlasts the call, unless the value is an expanded object that already does. */
static Datum
keep_state(const HostedAggregate *aggregate, Datum value)
{
	MemoryContext memory = state_memory(aggregate->node);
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
replace_state(const HostedAggregate *aggregate, HostedState state, NullableDatum next)
{
	Datum previous = *state.value;
	bool had_value = *state.flag == FLAG_VALUE;

	if (had_value && !next.isnull && next.value == previous)
		return;
	*state.value = next.isnull ? 0 : keep_state(aggregate, next.value);
	*state.flag = next.isnull ? FLAG_NULL : FLAG_VALUE;
	if (!had_value || aggregate->state_type.by_value)
		return;
	if (DatumIsReadWriteExpandedObject(previous, false, aggregate->state_type.length))
		DeleteExpandedObject(previous);
	else
		pfree(DatumGetPointer(previous));
}

static NullableDatum
current_state(const HostedAggregate *aggregate, HostedState state)
{
	if (*state.flag == FLAG_EMPTY && aggregate->initial.isnull)
		*state.flag = FLAG_UNSET;
	else if (*state.flag == FLAG_EMPTY)
		replace_state(aggregate, state, aggregate->initial);
	return (NullableDatum){*state.value, *state.flag != FLAG_VALUE};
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

static NullableDatum
datum_at(const Vector *flat, ValueType type, int row)
{
	const char *value = (const char *) flat->values + row * value_width(type.kind);
	bool is_null = flat->nulls != NULL && flat->nulls[row];

	return (NullableDatum){is_null ? 0 : value_to_datum(type, value), is_null};
}

static void
advance(const HostedAggregate *aggregate, HostedState state, const Vector *arguments, int row)
{
	FunctionCallInfo call = aggregate->transition;

	begin_call(aggregate);
	for (int i = 0; i < call->nargs - 1; i++)
		call->args[i + 1] = datum_at(&arguments[i], aggregate->argument_types[i], row);
	if (is_strict_with_null(call, 1))
		return;
	call->args[0] = current_state(aggregate, state);
	if (!is_strict_with_null(call, 0))
		replace_state(aggregate, state, invoke(call));
	else if (*state.flag == FLAG_UNSET)
		replace_state(aggregate, state, call->args[1]);
}

/* Adding up the contexts can take a step per group, so it is not done for every batch. */
static void
check_memory(AggregateHost *host, int rows)
{
	host->rows_since_check += rows;
	if (host->rows_since_check < 16 * BATCH_CAPACITY &&
		state_memory(host->node)->mem_allocated <= setting_memory_limit())
		return;
	host->rows_since_check = 0;
	if (MemoryContextMemAllocated(state_memory(host->node), true) > setting_memory_limit())
		ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("the states of aggregate %s need more than laser.memory_limit",
					   (char *) linitial(host->names)),
				errhint("Raise laser.memory_limit, or set laser.mode to off for this query."));
}

static HostedState
state_in(const Accumulator *accumulator, char *states)
{
	return (HostedState){STATE_OF(Datum, accumulator, states), aggregate_flag(accumulator, states)};
}

static void
update_on_backend(void *argument)
{
	const HostedUpdate *update = argument;
	const Accumulator *accumulator = update->accumulator;
	MemoryContext caller = CurrentMemoryContext;

	for (int i = 0; i < update->feed->count; i++)
		advance(accumulator->hosted, state_in(accumulator, update->feed->states[i]),
				update->feed->arguments, i);
	MemoryContextSwitchTo(caller);
	check_memory(accumulator->hosted->host, update->feed->count);
}

static void
hosted_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	on_backend(update_on_backend, &(HostedUpdate){accumulator, feed});
}

const AccumulatorMethods hosted_accumulator = {
	.size = sizeof(Datum), .has_flag = true, .update = hosted_update};

static NullableDatum
result_of(const HostedAggregate *aggregate, HostedState state)
{
	FunctionCallInfo call = aggregate->final;

	begin_call(aggregate);

	NullableDatum last = current_state(aggregate, state);

	if (call == NULL)
		return last;
	last.value = MakeExpandedObjectReadOnly(last.value, last.isnull, aggregate->state_type.length);
	call->args[0] = last;
	return is_strict_with_null(call, 0) ? (NullableDatum){.isnull = true} : invoke(call);
}

static void
deliver(const Finishing *finishing, int row, HostedState state)
{
	const HostedAggregate *aggregate = finishing->call->hosted;
	size_t width = value_width(aggregate->result_type.kind);
	NullableDatum result = result_of(aggregate, state);
	Value value = {0};

	if (!result.isnull)
		value = value_from_datum(aggregate->result_type, result.value, &finishing->lane->results);
	memcpy((char *) finishing->values + row * width, &value, width);
	finishing->nulls[row] = result.isnull;
}

static void
finish_on_backend(void *argument)
{
	const Finishing *finishing = argument;
	MemoryContext caller = CurrentMemoryContext;

	for (int i = 0; i < finishing->count; i++)
		deliver(finishing, i, state_in(finishing->call->main, finishing->states[i]));
	MemoryContextSwitchTo(caller);
}

void
finish_hosted(const Finishing *finishing)
{
	on_backend(finish_on_backend, (void *) finishing);
}

static void
finish_doubles_on_backend(void *argument)
{
	const Finishing *finishing = argument;
	const Accumulator *accumulator = finishing->call->main;
	int size = accumulator->methods->size;
	ArrayType *array = DatumGetArrayTypeP(finishing->call->hosted->initial.value);
	MemoryContext caller = CurrentMemoryContext;

	/* Nothing else uses this call's initial state, which has the right shape. */
	if (ARR_SIZE(array) != ARR_OVERHEAD_NONULLS(1) + size)
		elog(ERROR, "an aggregate's state is not the %d bytes that laser expects", size);
	for (int i = 0; i < finishing->count; i++)
	{
		memcpy(ARR_DATA_PTR(array), STATE_OF(char, accumulator, finishing->states[i]), size);
		deliver(finishing, i,
				(HostedState){&(Datum){PointerGetDatum(array)}, &(uint8){FLAG_VALUE}});
	}
	MemoryContextSwitchTo(caller);
}

void
finish_from_doubles(const Finishing *finishing)
{
	on_backend(finish_doubles_on_backend, (void *) finishing);
}

/* The lists have the same rows, so their pieces are alike. */
static void
replay_rows(const AggregateCall *call, const char *states, HostedState state)
{
	int count = call->hosted->transition->nargs - 1;
	const ListPiece *pieces[FUNC_MAX_ARGS];
	uint8 nulls[FUNC_MAX_ARGS][LIST_PIECE_CAPACITY];
	Vector values[FUNC_MAX_ARGS];

	for (bool is_first = true; count > 0; is_first = false)
	{
		for (int i = 0; i < count; i++)
		{
			if ((pieces[i] =
					 list_next_piece(call->lists[i], states, is_first ? NULL : pieces[i])) == NULL)
				return;
			values[i] = list_piece_vector(pieces[i], nulls[i]);
		}
		for (int row = 0; row < pieces[0]->count; row++)
			advance(call->hosted, state, values, row);
	}
}

/* Those that are not constants are the same in all rows of a group. */
static void
read_direct_arguments(const AggregateCall *call, const char *states)
{
	const HostedAggregate *aggregate = call->hosted;
	const Aggref *description = aggregate->description.aggref;
	int first = list_length(description->args);
	uint8 nulls[LIST_PIECE_CAPACITY];

	MemoryContextSwitchTo(state_memory(aggregate->node));
	for (int i = 0; aggregate->final != NULL && i < list_length(description->aggdirectargs); i++)
	{
		const Accumulator *list = call->lists[first + i];
		const ListPiece *piece = list != NULL ? list_next_piece(list, states, NULL) : NULL;
		const Const *constant = list_nth(description->aggdirectargs, i);
		NullableDatum *argument = &aggregate->final->args[1 + i];

		*argument = list != NULL ? (NullableDatum){.isnull = true}
								 : (NullableDatum){constant->constvalue, constant->constisnull};
		if (piece == NULL)
			continue;
		Vector values = list_piece_vector(piece, nulls);

		*argument = datum_at(&values, aggregate->argument_types[first + i], 0);
	}
}

static void
replay_on_backend(void *argument)
{
	const Finishing *finishing = argument;
	const AggregateCall *call = finishing->call;
	MemoryContext caller = CurrentMemoryContext;

	for (int i = 0; i < finishing->count; i++)
	{
		HostedState state = {&(Datum){0}, &(uint8){FLAG_EMPTY}};

		replay_rows(call, finishing->states[i], state);
		read_direct_arguments(call, finishing->states[i]);
		deliver(finishing, i, state);
		ReScanExprContext(call->hosted->node->curaggcontext);
	}
	MemoryContextSwitchTo(caller);
}

void
finish_replayed(const Finishing *finishing)
{
	on_backend(replay_on_backend, (void *) finishing);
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
							 (Node *) aggregate->node, NULL);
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

HostedAggregate *
hosted_aggregate(AggregateHost *host, const Aggref *call, bool is_replayed)
{
	HostedAggregate *aggregate = palloc0(sizeof(HostedAggregate));
	HeapTuple row = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(call->aggfnoid));
	List *arguments = list_concat(get_tlist_exprs(call->args, true), call->aggdirectargs);
	ListCell *cell;

	if (!HeapTupleIsValid(row))
		elog(ERROR, "aggregate %u has no row in pg_aggregate", call->aggfnoid);
	aggregate->node = is_replayed ? host->replay_node : host->node;
	aggregate->host = host;
	aggregate->description.aggref = copyObject(unconstify(Aggref *, call));
	aggregate->result_type = value_type_of(call->aggtype);
	aggregate->argument_types = palloc(sizeof(ValueType) * list_length(arguments));
	foreach (cell, arguments)
		aggregate->argument_types[foreach_current_index(cell)] =
			value_type_of(exprType(lfirst(cell)));
	prepare_functions(aggregate, aggregate->description.aggref, row);
	ReleaseSysCache(row);
	host->names = lappend(host->names, get_func_name(call->aggfnoid));
	return aggregate;
}
