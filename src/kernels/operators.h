/* The kernels of arithmetic, comparisons and logic: the ones worth building per instruction set. */
#ifndef LASER_KERNELS_OPERATORS_H
#define LASER_KERNELS_OPERATORS_H

#include "kernels/kernel.h"
#include "kernels/simd.h"

#define VALUE_KINDS (VALUE_BYTES + 1)

typedef enum Comparison
{
	COMPARE_EQUAL,
	COMPARE_NOT_EQUAL,
	COMPARE_LESS,
	COMPARE_LESS_EQUAL,
	COMPARE_GREATER,
	COMPARE_GREATER_EQUAL
} Comparison;

/* `order` is negative, zero or positive, as strcmp()'s result is. */
ALWAYS_INLINE bool
comparison_holds(Comparison comparison, int order)
{
	/* Per comparison, a bit each for less, equal and greater. */
	static const uint8_t outcomes[] = {2, 5, 1, 3, 4, 6};

	return outcomes[comparison] >> (1 + (order > 0) - (order < 0)) & 1;
}

typedef struct ArithmeticKernels
{
	Kernel compute[VALUE_KINDS]; /* the option is a DecimalOperation, for every kind */
	Kernel compare[VALUE_KINDS]; /* the option is a Comparison */
	Kernel int_to_numeric;
	Kernel int_to_float;
} ArithmeticKernels;

SIMD_DECLARE(ArithmeticKernels, arithmetic_kernels);

typedef struct LogicKernels
{
	/* Only the first is strict. */
	Kernel negate;
	Kernel connect; /* the option is the value that decides: false for AND, true for OR */
	Kernel is_null;
	Kernel is_truth; /* the option is the value asked for */
	Kernel select_words;
	Kernel select_bytes;

	/* Sets `passed` and its opposite, `excluded`, from a condition and from marks or NULL. */
	int (*guard)(const Operand *condition, const uint8_t *skip, int count, int64_t *passed,
				 uint8_t *excluded);

	/* `result` may be `a`, and `b` NULL. Like guard(), this returns how many rows it marked. */
	int (*merge_marks)(const uint8_t *a, const uint8_t *b, int count, uint8_t *result);
} LogicKernels;

SIMD_DECLARE(LogicKernels, logic_kernels);

#endif
