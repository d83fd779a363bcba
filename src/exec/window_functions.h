/* The window functions that are not aggregates: ranks, and the values of other rows. */
#ifndef LASER_EXEC_WINDOW_FUNCTIONS_H
#define LASER_EXEC_WINDOW_FUNCTIONS_H

#include "exec/window_frame.h"

typedef struct WindowFunctionState WindowFunctionState;

WindowFunctionState *window_function_start(const WindowFunction *function, Lane *lane);

/* Batches come in order. The result lasts until the next. */
Vector window_function_run(WindowFunctionState *state, const WindowBatch *batch);

#endif
