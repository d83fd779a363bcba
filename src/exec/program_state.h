/* What the interpreter's files share. */
#ifndef LASER_EXEC_PROGRAM_STATE_H
#define LASER_EXEC_PROGRAM_STATE_H

#include "exec/program_steps.h"

/* Room for one register's rows. It is allocated at its first use, and as small as will do. */
typedef struct Buffer
{
	void *values;
	uint8_t *nulls;
	size_t size; /* of `values` */
	int capacity;
} Buffer;

typedef struct Register
{
	/* A constant has one value, and no NULL flags unless it is NULL. */
	Vector vector;
	const void *flat; /* the values by row, once asked for */

	/* Of a guard: the rows that it keeps out, or NULL if there are none. */
	const uint8_t *excluded;
	bool excludes_all;

	bool is_known; /* a constant that need not be computed again */
	Value constant;
	struct Memo *memo;
} Register;

struct ProgramState
{
	const Program *program;
	Arena *arena;
	Arena batch_arena;
	int count;
	Register *registers;
	Buffer *buffers;
	Operand *operands;
	Vector *outputs;
};

/* Makes room in `buffer` for `count` values of `kind`. */
void buffer_reserve(Buffer *buffer, ValueKind kind, int count, Arena *arena);

/*
 * Completes `call` from `step`, and computes it. Afterwards call->nulls are the result's, or NULL.
 * call->skip must be call->null_room, or NULL.
 */
void step_invoke(const Program *program, const Step *step, KernelCall *call);

/*
 * Computes a per_entry step whose argument number `varying` is a dictionary vector, for those
 * entries that wanted rows have and earlier batches did not. The result is a dictionary vector.
 * `call` is as for step_invoke(), without that one operand.
 */
void step_run_per_entry(ProgramState *state, int number, int varying, KernelCall *call);

/* NULL is ignored. */
void memo_release(struct Memo *memo);

#endif
