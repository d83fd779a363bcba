/* From PostgreSQL's window functions to a WindowSpec. */
#ifndef LASER_PLAN_COMPILE_WINDOW_H
#define LASER_PLAN_COMPILE_WINDOW_H

#include "exec/window.h"
#include "plan/compile.h"

/* Expressions are over the logical plan's columns. */
typedef struct WindowCalls
{
	const WindowAgg *node; /* for its operators, collations and frame options */
	List *keys;            /* the partition's, then the order's */
	List *offsets;         /* the frame's start and end; NULL where it has none */
	List *functions;       /* WindowFuncs */
} WindowCalls;

/* NULL if compile_window() can take them, and else the reason. */
const char *window_objection(const WindowCalls *calls);

/* `inputs` is as for program_begin(). Adds to `backend_calls` as program_backend_calls() would. */
const WindowSpec *compile_window(Compiler *compiler, List *inputs, const WindowCalls *calls,
								 List **backend_calls);

#endif
