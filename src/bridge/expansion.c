#include "postgres.h"

#include "access/transam.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "bridge/expansion.h"
#include "exec/funnel.h"

/* A batch ends early once its new values are this large. */
#define MOST_BATCH_BYTES ((size_t) 1 << 20)

typedef struct SetFunction
{
	SetExprState *call;
	int width;
	bool has_ended;

	/* For one that fills a table, as in a stock Function Scan. Others give a value per call. */
	TupleTableSlot *row;
	Tuplestorestate *table;
} SetFunction;

struct SetFunctions
{
	ExprContext *context;
	MemoryContext set_memory; /* lasts for one input row */
	MemoryContext argument_memory;
	int count;
	SetFunction *functions;

	List *arguments;       /* Vars */
	List *argument_inputs; /* where the input has them */
	ValueType *argument_types;

	/* The current output row: the functions' columns, then its number. */
	NullableDatum *fields;
};

typedef struct Expansion
{
	Operator op;
	SetFunctions *functions;
	const int *columns;
	ValueType *types;
	int batch_rows;
} Expansion;

typedef struct ExpansionCursor
{
	Cursor cursor;
	VectorBuffer *buffers;
	Arena *values;
	const Batch *input;
	int input_row;
	int64 number; /* of the last row made for it; 0 if its sets have not been started */
	uint16_t sources[SELECTION_CAPACITY];
} ExpansionCursor;

TupleDesc
table_function_columns(const RangeTblFunction *function)
{
	TupleDesc columns;
	Oid type;

	if (function->funccolnames != NIL)
		return BlessTupleDesc(BuildDescFromLists(function->funccolnames, function->funccoltypes,
												 function->funccoltypmods,
												 function->funccolcollations));
	if (get_expr_result_type(function->funcexpr, &type, &columns) != TYPEFUNC_SCALAR)
		return columns != NULL ? CreateTupleDescCopy(columns) : NULL;
	columns = CreateTemplateTupleDesc(1);
	TupleDescInitEntry(columns, 1, NULL, type, -1, 0);
	TupleDescInitEntryCollation(columns, 1, exprCollation(function->funcexpr));
	return columns;
}

static int
position_of(const List *columns, int column)
{
	int position = 0;

	while (list_nth_int(columns, position) != column)
		position++;
	return position;
}

/* Has the Vars read the slot of the arguments. */
static Node *
read_from_slot(Node *node, SetFunctions *self)
{
	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_from_slot, self);

	Var *var = (Var *) node;

	self->arguments = lappend(self->arguments, var);
	return (Node *) makeVar(OUTER_VAR, (AttrNumber) list_length(self->arguments), var->vartype,
							var->vartypmod, var->varcollid, 0);
}

/* Nobody can tell whether such a function has run to its end before its first row is used. */
static bool
needs_no_table(const Node *call)
{
	const FuncExpr *function = (const FuncExpr *) call;

	return IsA(call, FuncExpr) && function->funcretset && function->funcid < FirstGenbkiObjectId &&
		   !type_is_rowtype(function->funcresulttype) && !contain_volatile_functions((Node *) call);
}

static SetFunction
prepare_function(SetFunctions *self, PlanState *parent, Node *call, const RangeTblFunction *in_from)
{
	Expr *expression = (Expr *) read_from_slot(call, self);

	if (in_from == NULL || needs_no_table(call))
		return (SetFunction){.call = ExecInitFunctionResultSet(expression, self->context, parent),
							 .width = 1};
	return (SetFunction){
		.call = ExecInitTableFunctionResult(expression, self->context, parent),
		.width = in_from->funccolcount,
		.row = MakeSingleTupleTableSlot(table_function_columns(in_from), &TTSOpsMinimalTuple)};
}

SetFunctions *
set_functions_prepare(PlanState *parent, List *calls, List *in_from, List *inputs)
{
	MemoryContext lasting = CurrentMemoryContext;
	SetFunctions *self = palloc0(sizeof(SetFunctions));
	int width = 1;
	ListCell *cell;

	self->context = CreateExprContext(parent->state);
	self->context->ecxt_per_query_memory = lasting;
	self->set_memory = AllocSetContextCreate(lasting, "laser set", ALLOCSET_DEFAULT_SIZES);
	self->argument_memory = AllocSetContextCreate(lasting, "laser call", ALLOCSET_DEFAULT_SIZES);
	self->count = list_length(calls);
	self->functions = palloc(self->count * sizeof(SetFunction));
	for (int i = 0; i < self->count; i++)
	{
		self->functions[i] = prepare_function(self, parent, list_nth(calls, i),
											  in_from ? list_nth(in_from, i) : NULL);
		width += self->functions[i].width;
	}
	self->fields = palloc(width * sizeof(NullableDatum));
	self->argument_types = palloc(list_length(self->arguments) * sizeof(ValueType));
	foreach (cell, self->arguments)
	{
		Var *var = lfirst(cell);

		self->argument_inputs = lappend_int(self->argument_inputs, position_of(inputs, var->varno));
		self->argument_types[foreach_current_index(cell)] = value_type_of(var->vartype);
	}
	self->context->ecxt_outertuple =
		MakeSingleTupleTableSlot(ExecTypeFromExprList(self->arguments), &TTSOpsVirtual);
	return self;
}

static void
end_tables(Datum argument)
{
	SetFunctions *self = (SetFunctions *) DatumGetPointer(argument);

	for (SetFunction *it = self->functions; it < self->functions + self->count; it++)
		if (it->table != NULL)
		{
			ExecClearTuple(it->row);
			tuplestore_end(it->table);
			it->table = NULL;
		}
}

static void
start_sets(SetFunctions *self, const Batch *input, int row)
{
	TupleTableSlot *slot = ExecClearTuple(self->context->ecxt_outertuple);

	end_tables(PointerGetDatum(self));
	MemoryContextReset(self->set_memory);
	MemoryContextReset(self->argument_memory);
	MemoryContextSwitchTo(self->set_memory);
	for (int i = 0; i < list_length(self->arguments); i++)
	{
		const Vector *vector = &input->columns[list_nth_int(self->argument_inputs, i)];
		ValueType type = self->argument_types[i];

		slot->tts_isnull[i] = vector_is_null(vector, row);
		slot->tts_values[i] =
			slot->tts_isnull[i] ? 0 : value_to_datum(type, vector_value(vector, type.kind, row));
	}
	ExecStoreVirtualTuple(slot);
	for (SetFunction *it = self->functions; it < self->functions + self->count; it++)
	{
		it->has_ended = false;
		if (it->row != NULL)
			it->table = ExecMakeTableFunctionResult(it->call, self->context, self->argument_memory,
													it->row->tts_tupleDescriptor, false);
	}
}

/* Whether the function has given a row. */
static bool
advance_function(SetFunctions *self, SetFunction *function, NullableDatum *fields)
{
	ExprDoneCond progress = ExprEndResult;

	if (function->row == NULL && !function->has_ended)
		fields->value = ExecMakeFunctionResultSet(
			function->call, self->context, self->argument_memory, &fields->isnull, &progress);
	else if (!function->has_ended)
	{
		/* A row that is read from a file belongs to the slot, until the next. */
		MemoryContext caller = MemoryContextSwitchTo(self->set_memory);

		if (tuplestore_gettupleslot(function->table, true, false, function->row))
			progress = ExprMultipleResult;
		for (int i = 0; progress != ExprEndResult && i < function->width; i++)
			fields[i].value = slot_getattr(function->row, i + 1, &fields[i].isnull);
		MemoryContextSwitchTo(caller);
	}
	function->has_ended = progress != ExprMultipleResult;
	for (int i = 0; progress == ExprEndResult && i < function->width; i++)
		fields[i].isnull = true;
	return progress != ExprEndResult;
}

static bool
next_fields(SetFunctions *self, int64 number)
{
	NullableDatum *fields = self->fields;
	bool has_row = false;

	CHECK_FOR_INTERRUPTS();
	ResetExprContext(self->context);
	MemoryContextSwitchTo(self->context->ecxt_per_tuple_memory);
	for (int i = 0; i < self->count; fields += self->functions[i++].width)
		has_row |= advance_function(self, &self->functions[i], fields);
	*fields = (NullableDatum){Int64GetDatum(number), false};
	return has_row;
}

/* Returns about how many bytes it has copied. */
static size_t
store_fields(ExpansionCursor *self, int row)
{
	const Expansion *expansion = (const Expansion *) self->cursor.op;
	int input_width = expansion->op.input->shape.width;
	size_t bytes = 0;

	for (int i = 0; i < expansion->op.shape.width; i++)
	{
		if (expansion->columns[i] < input_width)
			continue;

		NullableDatum field = expansion->functions->fields[expansion->columns[i] - input_width];
		VectorBuffer *buffer = &self->buffers[i];
		Vector *column = &self->cursor.batch.columns[i];

		buffer->nulls[row] = field.isnull;
		if (field.isnull)
		{
			column->nulls = buffer->nulls;
			continue;
		}

		Value value = value_from_datum(expansion->types[i], field.value, self->values);

		if (buffer->kind == VALUE_BYTES)
			bytes += (((ByteString *) buffer->values)[row] = value.string).length;
		else
			((int64 *) buffer->values)[row] = value.word;
	}
	return bytes;
}

static void
fill_batch(void *argument)
{
	ExpansionCursor *self = argument;
	const Expansion *expansion = (const Expansion *) self->cursor.op;
	Batch *batch = &self->cursor.batch;
	MemoryContext caller = CurrentMemoryContext;
	size_t bytes = 0;

	while (self->input_row < self->input->count && batch->count < expansion->batch_rows &&
		   bytes < MOST_BATCH_BYTES)
	{
		if (self->number == 0)
			start_sets(expansion->functions, self->input, self->input_row);
		if (next_fields(expansion->functions, ++self->number))
		{
			bytes += store_fields(self, batch->count);
			self->sources[batch->count++] = (uint16_t) self->input_row;
			continue;
		}
		self->input_row++;
		self->number = 0;
	}
	MemoryContextSwitchTo(caller);
}

static void
expansion_open(Cursor *cursor)
{
	ExpansionCursor *self = (ExpansionCursor *) cursor;

	self->buffers = vector_buffers(cursor->op->shape, &cursor->lane->arena);
	self->values = lane_new_arena(cursor->lane);
	for (int i = 0; i < cursor->op->shape.width; i++)
		buffer_nulls(&self->buffers[i]);
}

static const Batch *
expansion_next(Cursor *cursor)
{
	ExpansionCursor *self = (ExpansionCursor *) cursor;
	const int *columns = ((Expansion *) cursor->op)->columns;
	Batch *batch = &cursor->batch;

	if (self->input == NULL || self->input_row == self->input->count)
	{
		self->input = cursor_next(cursor->input);
		self->input_row = 0;
		if (self->input == NULL)
			return NULL;
	}
	arena_reset(self->values);
	batch->count = 0;
	for (int i = 0; i < cursor->op->shape.width; i++)
		batch->columns[i] = (Vector){.values = buffer_values(&self->buffers[i])};
	on_backend(fill_batch, self);
	for (int i = 0; i < cursor->op->shape.width && batch->count > 0; i++)
		if (columns[i] < cursor->op->input->shape.width)
			batch->columns[i] = vector_gather(&self->input->columns[columns[i]], self->sources,
											  batch->count, &self->buffers[i]);
	return batch;
}

static const OperatorMethods expansion_methods = {
	.cursor_size = sizeof(ExpansionCursor), .open = expansion_open, .next = expansion_next};

Operator *
expansion_create(OperatorBase base, Operator *input, SetFunctions *functions, const int *columns,
				 ValueType *types, bool one_at_a_time)
{
	Expansion *expansion = operator_create(base, &expansion_methods, sizeof(Expansion));

	/* The query may stop in the middle of a set. */
	RegisterExprContextCallback(functions->context, end_tables, PointerGetDatum(functions));

	expansion->op.input = funnel_create(input);
	expansion->functions = functions;
	expansion->columns = columns;
	expansion->types = types;
	expansion->batch_rows = one_at_a_time ? 1 : base.run->batch_rows;
	return &expansion->op;
}
