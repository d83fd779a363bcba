/*
 * Expressions, compiled to a flat list of steps over vectors. A Program is read-only and shared;
 * each lane runs it in a ProgramState of its own.
 */
#ifndef LASER_EXEC_PROGRAM_H
#define LASER_EXEC_PROGRAM_H

#include "kernels/vector.h"
#include "runtime/arena.h"
#include "runtime/failure.h"

/*
 * The result of a subquery that is computed before the pipelines that use it. If computing it
 * failed, the failure is raised when some row first needs the value, and not otherwise.
 */
typedef struct Scalar
{
	ValueKind kind;
	bool is_null;
	bool failed;
	Value value;
	Failure failure;
} Scalar;

typedef struct Program Program;
typedef struct ProgramState ProgramState;

/* The state lives in `arena`. Scalars are read after this call, never while compiling. */
ProgramState *program_start(const Program *program, Arena *arena);

/*
 * Evaluates `count` rows of `inputs` (flat or dictionary vectors) and returns the outputs, in the
 * order of compilation. They are flat, except that an output which merely repeats an input is
 * that input. They last until the next run.
 */
const Vector *program_run(ProgramState *state, const Vector *inputs, int count);

/* Gives the pool back what the state took outside its arena. Optional: the pool ends with all. */
void program_stop(ProgramState *state);

/* Whether every run hands over to the backend's thread. */
bool program_calls_backend(const Program *program);

#endif
