/*
 * From a Program's steps to a Loop.
 *
 * Generated code checks no single operation for overflow. It computes with wrapping words, notes
 * how large its inputs were, and notes anything that it is not made for: a boxed numeric, another
 * scale, a float that is not finite. loop_was_exact() then says whether the results are exact.
 */
#ifndef LASER_EXEC_LOOP_LOWERING_H
#define LASER_EXEC_LOOP_LOWERING_H

#include "exec/loop_checks.h"
#include "exec/program_steps.h"

/* In place of a step of the loop. */
#define NO_STEP (-1)

/* The limit for digits that an inline Decimal is to hold. */
#define LOWERING_DIGIT_BITS 56

/* Register r's values are column 2r and its NULLs the next; a constant is parameter r. */
#define VALUE_COLUMN(r) (2 * (r))
#define NULL_COLUMN(r) (2 * (r) + 1)

/* What a loop assumes of a register that it loads. */
typedef struct RegisterShape
{
	bool has_nulls;
	int8_t scale; /* of a numeric */
} RegisterShape;

/* A register, as steps of the loop. */
typedef struct LoweredValue
{
	int value; /* of a numeric, its digits at `scale` */
	int nulls; /* NO_STEP if there are none */
	int scale;
	int display_scale; /* NO_STEP, unless it differs from `scale` in some rows, after a CASE */
} LoweredValue;

typedef struct Lowering Lowering;

/* Whether a loop can compute the step, given its arguments. */
bool step_can_be_lowered(const Program *program, const Step *step);

/* Lowers the steps that are not `is_loaded`; the others are columns. Both arrays must last. */
Lowering *lowering_begin(const Program *program, const bool *is_loaded, const RegisterShape *shapes,
						 Arena *arena);

LoweredValue lowered_value(Lowering *lowering, int reg);
int lowered_nulls(Lowering *lowering, int reg);

/* Adds a step, or finds an equal one. */
int lowering_emit(Lowering *lowering, LoopStep step);
int lowering_literal(Lowering *lowering, int64_t number);
int lowering_not(Lowering *lowering, int operand);

/* Of two booleans, either of which may be NO_STEP, for "no condition". */
int lowering_both(Lowering *lowering, int a, int b);

/* `value` where `condition` holds or is NO_STEP, and else `otherwise`. */
int lowering_where(Lowering *lowering, int condition, int value, int64_t otherwise);

/* The results are exact only if no value of `step` needs more than `bits` bits and a sign. */
void lowering_limit(Lowering *lowering, int step, int bits);

/* Returns the number of the total. */
int lowering_total(Lowering *lowering, Reduction reduction, int step);

/* Writes a register that is not loaded to its columns, the values as a Vector has them. */
void lowering_store(Lowering *lowering, int reg);

/* For what no loop can express. */
void lowering_give_up(Lowering *lowering);

/* NULL if it was given up, or has grown too long. */
Loop *lowering_end(Lowering *lowering, const LoopChecks **checks);

/* The parameters of the program's loops. */
const int64_t *lowering_parameters(const Program *program, Arena *arena);

#endif
