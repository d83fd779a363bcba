/* Key classes: equalities reduced to that of words or of bytes. */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "bridge/datum.h"
#include "kernels/functions.h"
#include "plan/compile_steps.h"

/* Gives each distinct value a number, by its type's own hash and equality functions. */
typedef struct Numbering
{
	BackendWork work;
	ValueType type;
	Oid collation;
	FmgrInfo hash;
	FmgrInfo equality;
	struct numbers_hash *numbers;
	Arena values;
	MemoryContext per_row;
} Numbering;

typedef struct NumberedValue
{
	Datum value;
	int64 number;
	uint32 hash;
	char status;
} NumberedValue;

static uint32
hash_value(Numbering *numbering, Datum value)
{
	return murmurhash32(
		DatumGetUInt32(FunctionCall1Coll(&numbering->hash, numbering->collation, value)));
}

static bool
values_are_equal(Numbering *numbering, Datum a, Datum b)
{
	return DatumGetBool(FunctionCall2Coll(&numbering->equality, numbering->collation, a, b));
}

#define SH_PREFIX numbers
#define SH_ELEMENT_TYPE NumberedValue
#define SH_KEY_TYPE Datum
#define SH_KEY value
#define SH_HASH_KEY(table, key) hash_value((table)->private_data, key)
#define SH_EQUAL(table, a, b) values_are_equal((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct KeyRecipe
{
	KeyClass key_class;
	Keying keying;
	Numbering *numbering; /* instead of `keying`, or NULL */
} KeyRecipe;

static void
number_values(KernelCall *call)
{
	Numbering *numbering = unconstify(void *, call->data);
	ValueType type = numbering->type;
	const uint8_t *nulls = call->operands[0].nulls;
	MemoryContext caller = MemoryContextSwitchTo(numbering->per_row);

	for_each_row (row, call)
	{
		bool found;

		CHECK_FOR_INTERRUPTS();
		if (nulls != NULL && nulls[row])
		{
			kernel_return_null(call, row);
			continue;
		}

		Datum value = value_to_datum(type, value_at(call, 0, row, type.kind));
		NumberedValue *entry = numbers_insert(numbering->numbers, value, &found);

		if (!found)
			entry->number = numbering->numbers->members;
		if (!found && !type.by_value)
			entry->value = PointerGetDatum(arena_copy(&numbering->values, DatumGetPointer(value),
													  datumGetSize(value, false, type.length)));
		((int64 *) call->result)[row] = entry->number;
		MemoryContextReset(numbering->per_row);
	}
	MemoryContextSwitchTo(caller);
}

static Numbering *
start_numbering(Compiler *compiler, Oid equality, Oid type, Oid collation)
{
	Numbering *numbering = palloc0(sizeof(Numbering));
	RegProcedure hash;

	get_op_hash_functions(equality, &hash, NULL);
	fmgr_info(hash, &numbering->hash);
	fmgr_info(get_opcode(equality), &numbering->equality);
	numbering->work.names = list_make1(makeString(get_func_name(hash)));
	numbering->type = value_type_of(type);
	numbering->collation = collation;
	numbering->numbers = numbers_create(CurrentMemoryContext, 64, numbering);
	numbering->values.pool = compiler->pool;
	numbering->per_row =
		AllocSetContextCreate(CurrentMemoryContext, "laser key", ALLOCSET_SMALL_SIZES);
	return numbering;
}

/* The type of both operands, or InvalidOid if they differ. */
static Oid
operand_type(Oid equality)
{
	Oid left;
	Oid right;

	op_input_types(equality, &left, &right);
	return left == right ? left : InvalidOid;
}

/* Whether a btree family vouches that equal values have equal bytes. */
static bool
equality_is_bitwise(Oid equality, Oid collation)
{
	Oid type = operand_type(equality);
	ListCell *cell;

	foreach (cell, get_mergejoin_opfamilies(equality))
	{
		Oid proof = get_opfamily_proc(lfirst_oid(cell), type, type, BTEQUALIMAGE_PROC);

		if (OidIsValid(proof) && (OidIsValid(collation) || !type_is_collatable(type)))
			return DatumGetBool(OidFunctionCall1Coll(proof, collation, ObjectIdGetDatum(type)));
	}
	return false;
}

/* False if the keys have to be numbered, or cannot be had at all. */
static bool
find_keying(Oid equality, Oid type, Oid collation, int32 left_typmod, int32 right_typmod,
			Keying *keying)
{
	const NativeFunction *function = native_function(get_opcode(equality));
	ValueKind kind = value_type_of(type).kind;

	if (function != NULL)
		return function->option == COMPARE_EQUAL &&
			   keying_for(function, kind, collation, left_typmod, right_typmod, keying);
	*keying = (Keying){.kind = kind};
	return (kind == VALUE_INT || kind == VALUE_BYTES) && equality_is_bitwise(equality, collation);
}

bool
equality_has_key_class(Oid equality, Oid type, Oid collation)
{
	Keying keying;
	RegProcedure hash;

	return find_keying(equality, type, collation, -1, -1, &keying) ||
		   (OidIsValid(operand_type(equality)) && op_strict(equality) &&
			op_hashjoinable(equality, type) && get_op_hash_functions(equality, &hash, NULL));
}

static const KeyClass *
key_class_of(Keying keying, Numbering *numbering)
{
	KeyRecipe *recipe = palloc(sizeof(KeyRecipe));
	bool is_identity = numbering == NULL && keying.sides[0] == NULL && keying.sides[1] == NULL;

	*recipe = (KeyRecipe){{keying.kind, is_identity}, keying, numbering};
	return &recipe->key_class;
}

static int32
base_typmod(Expr *expression)
{
	int32 typmod = expression_typmod(expression);

	getBaseTypeAndTypmod(exprType((Node *) expression), &typmod);
	return typmod;
}

const KeyClass *
key_class_for(Compiler *compiler, Oid equality, Oid collation, Expr *left, Expr *right)
{
	Oid type = exprType((Node *) left);
	Keying keying;

	if (find_keying(equality, type, collation, base_typmod(left), base_typmod(right), &keying))
		return key_class_of(keying, NULL);
	return key_class_of((Keying){.kind = VALUE_INT},
						start_numbering(compiler, equality, type, collation));
}

const KeyClass *
key_class_for_image(Compiler *compiler, Expr *expression)
{
	ValueKind kind = value_type_of(exprType((Node *) expression)).kind;
	int scale;

	if (kind == VALUE_NUMERIC && !numeric_typmod_is_inline(base_typmod(expression), &scale))
		return key_class_of((Keying){VALUE_BYTES, {decimal_image_key, decimal_image_key}}, NULL);
	return key_class_of((Keying){.kind = kind == VALUE_BYTES ? VALUE_BYTES : VALUE_INT}, NULL);
}

int
program_add_key(ProgramBuilder *builder, Expr *expression, const KeyClass *key_class,
				bool right_side)
{
	const KeyRecipe *recipe = (const KeyRecipe *) key_class;
	int value = compile_whole(builder, expression);

	if (recipe->numbering == NULL)
		return add_output(builder, emit_conversion(builder, recipe->keying.sides[right_side],
												   key_class->kind, value));

	Step step = step_of_type(STEP_BACKEND, INT8OID, -1);

	step.kernel = number_values;
	step.data = recipe->numbering;
	step.per_entry = true;
	return add_output(builder, emit(builder, step, ARGUMENTS(value)));
}
