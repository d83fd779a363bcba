/* The node that stands for laser in PostgreSQL's plan. */
#ifndef LASER_BRIDGE_CUSTOM_SCAN_H
#define LASER_BRIDGE_CUSTOM_SCAN_H

#include "nodes/execnodes.h"

#include "plan/lift.h"

/* It holds a pointer to `lifting`, so it is for one execution and cannot be copied. */
Plan *custom_scan_make(Plan *replaced, const Lifting *lifting);

/* If `node` is laser's, tells it before its first row that all its rows will be read. */
void custom_scan_expect_all_rows(PlanState *node);

/* A target list that hands on the columns of `source`, as Vars with the given `varno`. */
List *targets_like(const Plan *source, int varno);

/* Gives `node` the estimates and the parameters of the plan that it stands for. */
void plan_stand_for(Plan *node, const Plan *source);

#endif
