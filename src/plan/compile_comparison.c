/* Comparisons of two values, and of a value with the items of a list. */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "bridge/datum.h"
#include "kernels/decimal.h"
#include "kernels/functions.h"
#include "kernels/key_set.h"
#include "plan/compile_steps.h"
#include "plan/logical.h"

#define WIDEST_PADDING 256
#define INLINE_PRECISION 17

/* Up to this many items a list of words is cheaper to go through than to look up in. */
#define SHORT_LIST 3

/* A list that cannot be looked up in is left to PostgreSQL past this many items. */
#define LONG_LIST 1000

bool
collation_is_deterministic(Oid collation)
{
	return collation == DEFAULT_COLLATION_OID ||
		   (OidIsValid(collation) && get_collation_isdeterministic(collation));
}

bool
numeric_typmod_is_inline(int32 typmod, int *scale)
{
	int precision;

	return numeric_typmod_parts(typmod, &precision, scale) && precision <= INLINE_PRECISION &&
		   *scale <= DECIMAL_MAX_SCALE;
}

static Keying
keying_of_numerics(int32 left_typmod, int32 right_typmod)
{
	int left_scale;
	int right_scale;

	if (!numeric_typmod_is_inline(left_typmod, &left_scale) ||
		!numeric_typmod_is_inline(right_typmod, &right_scale))
		return (Keying){VALUE_BYTES, {decimal_bytes_key, decimal_bytes_key}};
	if (left_scale != right_scale)
		return (Keying){VALUE_INT, {decimal_word_key, decimal_word_key}};
	return (Keying){VALUE_INT, {NULL, NULL}};
}

bool
keying_for(const NativeFunction *equality, ValueKind kind, Oid collation, int32 left_typmod,
		   int32 right_typmod, Keying *keying)
{
	*keying = (Keying){kind, {NULL, NULL}};
	switch (equality->compared)
	{
		case AS_THEY_ARE:
			if (kind == VALUE_FLOAT)
				*keying = (Keying){VALUE_INT, {float_key, float_key}};
			else if (kind == VALUE_NUMERIC)
				*keying = keying_of_numerics(left_typmod, right_typmod);
			return true;
		case AS_PADDED_TEXT:
			/* Values of one char(n) are all padded alike. */
			if (left_typmod < 0 || left_typmod != right_typmod)
				keying->sides[0] = keying->sides[1] = text_without_padding;
			return collation_is_deterministic(collation);
		case AS_TEXT:
			return collation_is_deterministic(collation);
		case AS_INTERVALS:
			keying->sides[0] = keying->sides[1] = interval_key;
			return true;
		case AS_DATE_AND_TIMESTAMP:
		case AS_TIMESTAMP_AND_DATE:
			keying->sides[equality->compared == AS_TIMESTAMP_AND_DATE] = date_timestamp_key;
			return true;
		default:
			return false;
	}
}

/* Makes *value an equal value of char(n), or else one that is longer than all of those. */
static bool
pad_to_typmod(Datum *value, int32 typmod)
{
	if (typmod < VARHDRSZ || typmod > WIDEST_PADDING)
		return false;

	char *bytes = TextDatumGetCString(*value);
	int length = bpchartruelen(bytes, (int) strlen(bytes));
	int missing = typmod - VARHDRSZ - pg_mbstrlen_with_len(bytes, length);

	bytes[length] = '\0';
	*value = CStringGetTextDatum(psprintf("%s%*s", bytes, Max(missing, 0), ""));
	return true;
}

/* A constant that spares the other side of the comparison its conversion, or NO_REGISTER. */
static int
fit_constant(const Call *call, int side)
{
	Compared compared = call->function->compared;
	const Const *constant = (const Const *) call->arguments[side];

	if (!IsA(constant, Const) || constant->constisnull)
		return NO_REGISTER;

	Datum value = constant->constvalue;

	if (compared == AS_PADDED_TEXT && call->function->option <= COMPARE_NOT_EQUAL &&
		pad_to_typmod(&value, exprTypmod((Node *) call->arguments[!side])))
		return emit_constant(call->builder, BPCHAROID, value, false);
	if (compared == (side == 1 ? AS_DATE_AND_TIMESTAMP : AS_TIMESTAMP_AND_DATE) &&
		DatumGetTimestamp(value) % USECS_PER_DAY == 0)
		return emit_constant(call->builder, DATEOID,
							 DateADTGetDatum(DatumGetTimestamp(value) / USECS_PER_DAY), false);
	return NO_REGISTER;
}

/* NO_REGISTER if the collation takes PostgreSQL. */
static int
order_text(const Call *call)
{
	const Ordering *ordering =
		native_text_ordering(call->collation, call->function->compared == AS_PADDED_TEXT);
	Step step = kernel_step(call);

	if (ordering == NULL)
		return NO_REGISTER;
	step.kernel = text_compare;
	step.data = ordering;
	return emit(call->builder, step, call->argument_count, call->registers);
}

int
lower_comparison(const Call *call)
{
	ProgramBuilder *builder = call->builder;
	Compared compared = call->function->compared;
	Comparison comparison = call->function->option;
	int sides[] = {call->registers[0], call->registers[1]};
	Keying keying = {0};

	if ((compared == AS_TEXT || compared == AS_PADDED_TEXT) && comparison >= COMPARE_LESS)
		return order_text(call);
	if (compared != AS_THEY_ARE &&
		!keying_for(call->function, builder->steps[sides[0]].kind, call->collation,
					exprTypmod((Node *) call->arguments[0]),
					exprTypmod((Node *) call->arguments[1]), &keying))
		return NO_REGISTER;
	for (int side = 1; side >= 0 && (keying.sides[0] || keying.sides[1]); side--)
	{
		int fitted = fit_constant(call, side);

		if (fitted != NO_REGISTER)
		{
			sides[side] = fitted;
			keying = (Keying){0};
		}
	}
	for (int side = 0; side < 2; side++)
		sides[side] = emit_conversion(builder, keying.sides[side], keying.kind, sides[side]);
	return emit_boolean(builder, STEP_EQUAL + comparison, 2, sides);
}

/* The items of a constant array or of ARRAY[...]. NIL if there are none, or they are not known. */
static List *
items_of(Expr *array)
{
	const Const *constant = (const Const *) array;
	List *items = NIL;

	if (IsA(array, ArrayExpr) && !((ArrayExpr *) array)->multidims)
		return ((ArrayExpr *) array)->elements;
	if (!IsA(array, Const) || constant->constisnull)
		return NIL;

	ArrayType *values = DatumGetArrayTypeP(constant->constvalue);
	ArrayIterator iterator = array_create_iterator(values, 0, NULL);
	ValueType type = value_type_of(ARR_ELEMTYPE(values));
	Datum value;
	bool is_null;

	while (array_iterate(iterator, &value, &is_null))
		items = lappend(items, makeConst(ARR_ELEMTYPE(values), -1, constant->constcollid,
										 type.length, value, is_null, type.by_value));
	return items;
}

static void
convert_item(Kernel kernel, Value *value, Arena *arena)
{
	Value source = *value;

	if (kernel != NULL)
		kernel(&(KernelCall){.operands = &(Operand){&source, NULL, 0},
							 .operand_count = 1,
							 .count = 1,
							 .result = value,
							 .arena = arena});
}

/* NULL if all the items are NULL. `padding` is the typmod of a char(n) to pad them to, or -1. */
static const KeySet *
make_key_set(Arena *arena, List *items, const Keying *keying, int32 padding, bool *has_null)
{
	size_t width = value_width(keying->kind);
	char *keys = palloc(width * list_length(items));
	ValueType type = value_type_of(linitial_node(Const, items)->consttype);
	int count = 0;
	ListCell *cell;

	foreach (cell, items)
	{
		Datum datum = lfirst_node(Const, cell)->constvalue;

		CHECK_FOR_INTERRUPTS();
		if (lfirst_node(Const, cell)->constisnull)
			continue;
		pad_to_typmod(&datum, padding);

		Value value = value_from_datum(type, datum, arena);

		convert_item(keying->sides[1], &value, arena);
		memcpy(keys + width * count++, &value, width);
	}
	*has_null = count < list_length(items);
	return count > 0 ? key_set_create(keying->kind, keys, count, arena) : NULL;
}

static bool
tests_membership(const ScalarArrayOpExpr *comparison)
{
	return native_function(comparison->opfuncid)->option ==
		   (comparison->useOr ? COMPARE_EQUAL : COMPARE_NOT_EQUAL);
}

/* "= ANY" or "<> ALL" of a constant array, as one look-up. NO_REGISTER if that is not the way. */
static int
look_up(ProgramBuilder *builder, const ScalarArrayOpExpr *comparison, Expr *leaf, List *items)
{
	const NativeFunction *function = native_function(comparison->opfuncid);
	int value = compile_expression(builder, leaf);
	ValueKind kind = builder->steps[value].kind;
	int32 typmod = exprTypmod((Node *) leaf);
	int32 padding = function->compared == AS_PADDED_TEXT && typmod <= WIDEST_PADDING ? typmod : -1;
	Step step = step_of_type(STEP_KERNEL, BOOLOID, -1);
	bool has_null = false;
	Keying keying;

	if (!IsA(lsecond(comparison->args), Const) || !tests_membership(comparison) ||
		(kind != VALUE_BYTES && list_length(items) <= SHORT_LIST) ||
		!keying_for(function, kind, comparison->inputcollid, padding, padding, &keying))
		return NO_REGISTER;
	step.kernel = key_set_contains;
	if (builder->compiler != NULL &&
		(step.data = make_key_set(builder->arena, items, &keying, padding, &has_null)) == NULL)
		return emit_constant(builder, BOOLOID, 0, true);
	value = emit_conversion(builder, keying.sides[0], keying.kind, value);

	int found = emit(builder, step, ARGUMENTS(value));

	if (has_null)
	{
		int unknown = emit_constant(builder, BOOLOID, 0, true);

		found = emit_boolean(builder, STEP_OR, ARGUMENTS(found, unknown));
	}
	return comparison->useOr ? found : emit_boolean(builder, STEP_NOT, ARGUMENTS(found));
}

/* An array that is the same for all rows, but is only known once the query runs. */
typedef struct LateArray
{
	BackendWork work;
	Oid type;
	Keying keying;
	Arena *arena;

	bool is_read;
	bool has_null;
	const KeySet *set;
} LateArray;

typedef enum ArrayFact
{
	ARRAY_KEYS, /* a pointer to the set, or NULL */
	ARRAY_MISS, /* the result for a value that is not among them */
	ARRAY_IS_EMPTY
} ArrayFact;

static void
read_late_array(LateArray *array, const Operand *operand)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "laser array", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	bool is_null = operand->nulls != NULL && operand->nulls[0];
	Datum value = is_null ? 0 : value_to_datum(value_type_of(array->type), operand->values);
	List *items =
		items_of((Expr *) makeConst(array->type, -1, InvalidOid, -1, value, is_null, false));

	array->has_null = is_null;
	if (items != NIL)
		array->set = make_key_set(array->arena, items, &array->keying, -1, &array->has_null);
	array->is_read = true;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
tell_array_fact(KernelCall *call)
{
	LateArray *array = unconstify(void *, call->data);
	ArrayFact fact = call->option;

	if (!array->is_read)
		read_late_array(array, &call->operands[0]);
	if (fact == ARRAY_KEYS)
		*(const KeySet **) call->result = array->set;
	else
		*(int64 *) call->result = fact == ARRAY_IS_EMPTY && array->set == NULL && !array->has_null;
	if ((fact == ARRAY_KEYS && array->set == NULL) || (fact == ARRAY_MISS && array->has_null))
		kernel_return_null(call, 0);
}

static int
emit_array_fact(ProgramBuilder *builder, LateArray *array, int source, ArrayFact fact)
{
	Step step = step_of_type(STEP_BACKEND, fact == ARRAY_KEYS ? INT8OID : BOOLOID, -1);

	step.kernel = tell_array_fact;
	step.option = fact;
	step.data = array;
	return emit(builder, step, ARGUMENTS(source));
}

/* Like look_up(), for an array such as a subquery's. */
static int
look_up_late(ProgramBuilder *builder, const ScalarArrayOpExpr *comparison)
{
	Expr *sought = linitial(comparison->args);
	Expr *items = lsecond(comparison->args);
	LateArray *array = palloc0(sizeof(LateArray));
	Step step = step_of_type(STEP_KERNEL, BOOLOID, -1);

	if (columns_of(items) != NULL || !tests_membership(comparison) ||
		!keying_for(native_function(comparison->opfuncid),
					value_type_of(exprType((Node *) sought)).kind, comparison->inputcollid, -1, -1,
					&array->keying))
		return NO_REGISTER;
	array->type = exprType((Node *) items);
	array->arena = builder->arena;
	step.kernel = key_set_contains;

	int key = emit_conversion(builder, array->keying.sides[0], array->keying.kind,
							  compile_expression(builder, sought));
	int source = compile_expression(builder, items);
	int set = emit_array_fact(builder, array, source, ARRAY_KEYS);
	int miss = emit_array_fact(builder, array, source, ARRAY_MISS);
	int is_empty = emit_array_fact(builder, array, source, ARRAY_IS_EMPTY);
	int found = emit(builder, step, ARGUMENTS(key, set));
	int has_items = emit_boolean(builder, STEP_NOT, ARGUMENTS(is_empty));

	found = emit_boolean(builder, STEP_OR, ARGUMENTS(found, miss));
	found = emit_boolean(builder, STEP_AND, ARGUMENTS(found, has_items));
	return comparison->useOr ? found : emit_boolean(builder, STEP_NOT, ARGUMENTS(found));
}

/* PostgreSQL evaluates every item, but compares only until the result is decided. */
static int
compare_with_each(ProgramBuilder *builder, const ScalarArrayOpExpr *comparison, Expr *leaf,
				  List *items)
{
	List *tests = NIL;
	ListCell *cell;

	foreach (cell, items)
		tests = lappend(tests,
						makeFuncExpr(comparison->opfuncid, BOOLOID,
									 list_make2(leaf, IsA(lfirst(cell), Const)
														  ? lfirst(cell)
														  : compile_to_leaf(builder, lfirst(cell))),
									 InvalidOid, comparison->inputcollid, COERCE_EXPLICIT_CALL));
	return compile_expression(builder,
							  makeBoolExpr(comparison->useOr ? OR_EXPR : AND_EXPR, tests, -1));
}

int
compile_array_comparison(ProgramBuilder *builder, ScalarArrayOpExpr *comparison)
{
	set_sa_opfuncid(comparison);
	if (callable_native_function(builder, comparison->opfuncid) == NULL)
		return NO_REGISTER;

	List *items = items_of(lsecond(comparison->args));

	if (items == NIL)
		return look_up_late(builder, comparison);

	Expr *leaf = compile_to_leaf(builder, linitial(comparison->args));
	int result = look_up(builder, comparison, leaf, items);

	if (result != NO_REGISTER)
		return result;
	if (list_length(items) <= LONG_LIST)
		return compare_with_each(builder, comparison, leaf, items);

	ScalarArrayOpExpr rest = *comparison;

	rest.args = list_make2(leaf, lsecond(comparison->args));
	return compile_on_backend(builder, (Expr *) &rest, false);
}
