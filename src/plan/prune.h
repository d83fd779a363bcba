/* Works out which columns each operator has to deliver, and which subqueries are read at all. */
#ifndef LASER_PLAN_PRUNE_H
#define LASER_PLAN_PRUNE_H

#include "plan/logical.h"

/* Sets every `needed`, `readers` and `is_used`, and returns the SharedRels that are read. */
List *prune_plan(LogicalPlan *plan);

/* Those of `values`, which go with the operator's own columns, that are needed. */
List *needed_values(const Rel *rel, const List *values);

/* The same for an integer list. */
List *needed_sources(const Rel *rel, const List *sources);

#endif
