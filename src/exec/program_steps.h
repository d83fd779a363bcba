/*
 * What a Program is made of, for the interpreter and for the code generator.
 *
 * Step i defines register i, once, from earlier registers. A register holds a value and a NULL
 * flag per row. The value under a NULL is arbitrary.
 */
#ifndef LASER_EXEC_PROGRAM_STEPS_H
#define LASER_EXEC_PROGRAM_STEPS_H

#include "exec/program.h"
#include "kernels/kernel.h"

#define NO_GUARD (-1)
#define UNKNOWN_SCALE (-1)

typedef enum StepOperation
{
	/* Without arguments. */
	STEP_INPUT,    /* input vector number `input` */
	STEP_CONSTANT, /* `value`, or NULL if `is_null` */
	STEP_SCALAR,   /* `data` is a Scalar */

	/*
	 * Strict arithmetic on two registers of the step's kind. An integer result must fit in `bits`.
	 * A float is rounded to `bits`, and may not overflow, nor underflow in a product or quotient.
	 */
	STEP_ADD,
	STEP_SUBTRACT,
	STEP_MULTIPLY,
	STEP_DIVIDE,
	STEP_MODULO,

	/* Strict comparisons of two registers of one kind. NaN is the greatest; bytes as memcmp(). */
	STEP_EQUAL,
	STEP_NOT_EQUAL,
	STEP_LESS,
	STEP_LESS_EQUAL,
	STEP_GREATER,
	STEP_GREATER_EQUAL,

	/* Strict, of one register. */
	STEP_NOT,
	STEP_INT_TO_NUMERIC,
	STEP_INT_TO_FLOAT, /* rounded to `bits` */

	/* Strict, of any number of registers: `kernel` computes it, given `option` and `data`. */
	STEP_KERNEL,

	/* SQL's three-valued logic, of two registers. */
	STEP_AND,
	STEP_OR,

	/* Tests of one register. They are never NULL. */
	STEP_IS_NULL,
	STEP_IS_TRUE,
	STEP_IS_FALSE,

	/* The second argument where the first is true, the third where it is false or NULL. */
	STEP_SELECT,

	/* True, and never NULL, where its argument is true and so is its own guard. */
	STEP_GUARD,

	/* PostgreSQL computes it: `kernel` is called on the backend's thread, and is not strict. */
	STEP_BACKEND
} StepOperation;

typedef struct Step
{
	StepOperation operation;
	ValueKind kind; /* of the result; a boolean is a VALUE_INT that is 0 or 1 */
	int argument_count;
	int *arguments;

	/*
	 * A STEP_GUARD register, or NO_GUARD. In the rows where it is false the step must raise no
	 * error and call nothing, and its result is not used.
	 */
	int guard;

	bool can_fail;    /* false is a proof: overflow need not be checked */
	bool is_constant; /* the same in all rows, so computed once, when a row first needs it */
	bool per_entry;   /* worth remembering for each entry of a dictionary, and safe to */
	bool is_volatile; /* to be computed exactly once per row */
	bool is_null;

	int bits;  /* 16, 32 or 64 */
	int scale; /* the display scale of every finite numeric result, or UNKNOWN_SCALE */

	/* Bounds of an integer result, or of a finite numeric's digits if its scale is known. */
	int64_t minimum; /* INT64_MIN if there is none */
	int64_t maximum; /* INT64_MAX if there is none */

	int input;
	Value value;
	Kernel kernel;
	int option;
	const void *data;

	/* Called on the backend's thread, with `fallback_data`, for the rows that were deferred. */
	Kernel fallback;
	const void *fallback_data;
	unsigned collation;

	int buffer; /* registers that are not needed at the same time share one */
} Step;

struct Program
{
	Step *steps;
	int step_count;
	int *outputs; /* registers */
	int output_count;
	int buffer_count;
};

/* A program of just the steps that lead to the registers `outputs`. It takes the same inputs. */
Program *program_slice(const Program *program, const int *outputs, int output_count,
					   void *(*allocate)(size_t size));

#endif
