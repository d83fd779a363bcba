/* The engine's side of the executor hooks. */
#ifndef LASER_BRIDGE_ROUTING_H
#define LASER_BRIDGE_ROUTING_H

#include "executor/executor.h"

/* Puts laser into the query's plan where that pays, then calls `next`. */
void routing_executor_start(QueryDesc *query, int eflags, ExecutorStart_hook_type next);

/* Called before each ExecutorRun; `count` is its row limit, 0 for none. */
void routing_before_run(QueryDesc *query, uint64 count);

#endif
