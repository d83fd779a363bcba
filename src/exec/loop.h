/*
 * A loop over the rows of a batch, as the engine hands it to the code generator.
 *
 * Its body is straight-line code on 64-bit words, without branches or errors: integers wrap, a
 * boolean is 0 or 1, and a float is its bits. NULLs, scales and overflow have been spelled out in
 * those terms already. A Loop holds no pointer and no constant of the query, so its bytes are the
 * key under which its code is cached.
 */
#ifndef LASER_EXEC_LOOP_H
#define LASER_EXEC_LOOP_H

#include "exec/aggregate_reduce.h"

#define LOOP_MAX_STEPS 768

/* The most rows that generated code takes at a time. */
#define LOOP_MAX_WIDTH 8

typedef enum LoopOperation
{
	LOOP_LITERAL,   /* `number` itself */
	LOOP_PARAMETER, /* parameters[number] */
	LOOP_LOAD,      /* this row's word of columns[number] */
	LOOP_LOAD_BYTE,

	LOOP_ADD,
	LOOP_SUBTRACT,
	LOOP_MULTIPLY,
	LOOP_AND,
	LOOP_OR,
	LOOP_XOR,
	LOOP_SHIFT_LEFT,
	LOOP_SHIFT_RIGHT, /* keeps the sign */
	LOOP_EQUAL,
	LOOP_LESS,
	LOOP_SELECT, /* the second operand if the first is 1, else the third */

	LOOP_FLOAT_ADD,
	LOOP_FLOAT_SUBTRACT,
	LOOP_FLOAT_MULTIPLY,
	LOOP_FLOAT_DIVIDE,
	LOOP_FLOAT_EQUAL, /* false if an operand is NaN, as is the next */
	LOOP_FLOAT_LESS,
	LOOP_INT_TO_FLOAT,

	/* These have no result. */
	LOOP_STORE, /* to this row's word of columns[number] */
	LOOP_STORE_BYTE,
	LOOP_TOTAL, /* reduces all rows into totals[number] */

	/*
	 * Reduces each row into word `number` of its slot's partials. They are numbered from 0.
	 * Those with one reduction stand together, and are a power of two or a multiple of
	 * LOOP_MAX_WIDTH many, so that they are updated as whole vectors.
	 */
	LOOP_PARTIAL
} LoopOperation;

typedef struct LoopStep
{
	uint8_t operation;
	uint8_t reduction;   /* any but REDUCE_COUNT */
	int16_t operands[3]; /* earlier steps; 0 where there is none */
	int64_t number;
} LoopStep;

typedef struct Loop
{
	int16_t simd; /* a SimdLevel */
	int16_t step_count;
	int16_t total_count;
	int16_t slot_words; /* from one slot's partials to the next's */
	LoopStep steps[];
} Loop;

ALWAYS_INLINE size_t
loop_size(const Loop *loop)
{
	return sizeof(Loop) + loop->step_count * sizeof(LoopStep);
}

/* A total is kept in parts, which the caller starts as the identity and merges afterwards. */
typedef int64_t LoopTotal[LOOP_MAX_WIDTH];

/*
 * Rows that are taken together update different copies of the partials, up to LOOP_MAX_WIDTH of
 * them, which lie `copy_words` apart. If that is 0 there is one copy. Nothing is read or written
 * past row `count` - 1.
 */
typedef void (*LoopFunction)(void *const *columns, const int64_t *parameters, LoopTotal *totals,
							 const uint16_t *slots, int64_t *partials, int64_t copy_words,
							 int64_t count);

/* What the JIT library exports, as "laser_loop_compiler". For one thread at a time. */
typedef struct LoopCompiler
{
	/* NULL if it cannot. Sets `*handle` if there is something to release. */
	LoopFunction (*compile)(const Loop *loop, void **handle);
	void (*release)(void *handle);
} LoopCompiler;

#endif
