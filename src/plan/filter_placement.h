/* How far down a plan the runtime filters of its joins can go. */
#ifndef LASER_PLAN_FILTER_PLACEMENT_H
#define LASER_PLAN_FILTER_PLACEMENT_H

#include "plan/logical.h"

/* A runtime filter, waiting at a scan, or at an operator that needs a sieve. */
typedef struct Offer
{
	int column;
	RuntimeFilter *filter;
} Offer;

/* Hands a filter on one of the columns of `rel` to the scans that the column comes from. */
void offer_runtime_filter(Rel *rel, int column, RuntimeFilter *filter);

/* Puts a sieve on the operator of `rel` for each filter that waits there. */
Operator *with_sieves(Rel *rel, Operator *op);

#endif
