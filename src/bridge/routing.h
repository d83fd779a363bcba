/* The engine's side of the executor hooks. */
#ifndef LASER_BRIDGE_ROUTING_H
#define LASER_BRIDGE_ROUTING_H

#include "executor/executor.h"

/* Called once, when the engine is loaded. */
void routing_init(void);

/* Puts laser into the query's plan where that pays, then calls `next`. */
void routing_executor_start(QueryDesc *query, int eflags, ExecutorStart_hook_type next);

/* Called before each ExecutorRun; `count` is its row limit, 0 for none. */
void routing_before_run(QueryDesc *query, uint64 count);

/* Called before ExecutorEnd, also for a query whose start this engine did not see. */
void routing_before_end(QueryDesc *query);

#endif
