/*
 * From PostgreSQL's expressions to Programs.
 *
 * In laser's logical plan an expression is still a PostgreSQL tree, but its only Vars are columns
 * of that plan: varno is the column's number, unique in the query, and varattno is 1. It holds no
 * Aggref, WindowFunc, SubPlan or set-returning function. Anything else compiles: what has no
 * kernel is evaluated by PostgreSQL, on the backend's thread, for the rows that reach it.
 */
#ifndef LASER_PLAN_COMPILE_H
#define LASER_PLAN_COMPILE_H

#include "nodes/execnodes.h"

#include "exec/program.h"
#include "kernels/ordering.h"

/* What the programs of one query share. Compilation allocates in the current memory context. */
typedef struct Compiler
{
	PlanState *parent; /* for ExecInitExpr() and for parameters */
	MemoryPool *pool;

	/*
	 * A PARAM_EXEC whose paramid is -1 - i stands for Scalar i of this list. Any other Param is
	 * PostgreSQL's: it is evaluated when a row first needs it, and again in a new ProgramState.
	 */
	List *scalars;
} Compiler;

/*
 * An equality, reduced to that of words or of bytes: two values are equal exactly when their keys
 * are. Most types are their own key. Others are normalized (-0, trailing blanks or zeros), or
 * numbered on the backend's thread with their own hash and equality functions.
 */
typedef struct KeyClass
{
	ValueKind kind;   /* VALUE_INT or VALUE_BYTES */
	bool is_identity; /* a value is its own key, on both sides */
} KeyClass;

/* Whether key_class_for() can serve this operator. `type` is that of its left operand. */
bool equality_has_key_class(Oid equality, Oid type, Oid collation);

/* For `left equality right`; in a grouping both are the same expression. */
const KeyClass *key_class_for(Compiler *compiler, Oid equality, Oid collation, Expr *left,
							  Expr *right);

/* Keys that are equal only for values that cannot be told apart: 1.5 is not 1.50. Any type. */
const KeyClass *key_class_for_image(Compiler *compiler, Expr *expression);

/* The ascending order that `sort_operator` ("<" or ">" of a btree family) belongs to. */
const Ordering *ordering_for(Oid sort_operator, Oid type, Oid collation, bool *descending);

typedef struct ProgramBuilder ProgramBuilder;

/* `inputs` is an integer list: the column number of each input vector. Some may go unused. */
ProgramBuilder *program_begin(Compiler *compiler, List *inputs);

/* The functions that add an output return its position. Equal subexpressions are shared. */
int program_add_value(ProgramBuilder *builder, Expr *expression);
int program_add_key(ProgramBuilder *builder, Expr *expression, const KeyClass *key_class,
					bool right_side);

/*
 * Adds a boolean output that is true (and never NULL) where `condition` and all open guards are.
 * Until the guard is closed, outputs are evaluated for those rows alone: in the others they raise
 * no error, call nothing and hold arbitrary values.
 */
int program_open_guard(ProgramBuilder *builder, Expr *condition);
void program_close_guard(ProgramBuilder *builder);

const Program *program_end(ProgramBuilder *builder);

/* The names (C strings) of what `program` has PostgreSQL evaluate, for EXPLAIN. */
List *program_backend_calls(const Program *program);

/*
 * Whether some row could make `expression` raise an error, so that it must not see rows that the
 * stock plan keeps from it. Reading a Scalar does not count.
 */
bool expression_can_fail(Expr *expression);

/* Whether such an error may come from code that only a rollback can clean up after. */
bool expression_can_throw(Expr *expression);

/* Whether evaluating `expression` calls PostgreSQL for each row. */
bool expression_calls_backend(Expr *expression);

/*
 * exprTypmod(), but for a numeric also what follows from its operations: 1 - x has the scale of x.
 * A column that carries it makes cheaper keys and arithmetic. This takes any expression.
 */
int32 expression_typmod(Expr *expression);

#endif
