#include "postgres.h"

#include "bridge/routing.h"

void
routing_init(void)
{
}

void
routing_executor_start(QueryDesc *query, int eflags, ExecutorStart_hook_type next)
{
	next(query, eflags);
}

void
routing_before_run(QueryDesc *query, uint64 count)
{
	(void) query;
	(void) count;
}

void
routing_before_end(QueryDesc *query)
{
	(void) query;
}
