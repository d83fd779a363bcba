/* From a stock plan to a logical plan that means the same. */
#ifndef LASER_PLAN_LIFT_H
#define LASER_PLAN_LIFT_H

#include "nodes/params.h"

#include "bridge/settings.h"
#include "plan/logical.h"

/* `phrase` is one of a few fixed ones; `detail` may name something in the query. */
typedef struct Refusal
{
	const char *phrase;
	const char *detail;
} Refusal;

typedef struct Lifting
{
	LogicalPlan *plan; /* NULL if the top node stays on the stock executor */
	Refusal refusal;   /* why that, or else some part below it, stays there */

	List *stock_rels; /* the REL_STOCKs of the plan */
	List *init_plans; /* of the lifted nodes, in case the stock executor needs them */

	/*
	 * The plan may fail on a row that the stock plan would not have reached. Only the stock plan
	 * can then tell whether the error is real.
	 */
	bool overreaches;

	bool is_left_whole; /* without `plan`: no part below the top node is to be lifted either */
} Lifting;

/*
 * `arguments` are those of this run of the statement, or NULL. `is_limited` says that a stock node
 * above `top` stops early.
 */
Lifting lift_plan(const PlannedStmt *statement, ParamListInfo arguments, Plan *top, bool is_limited,
				  LaserMode mode);

/* Whether a stock node is there to read only its input's first rows, or reads all before its first.
 */
bool plan_stops_early(const Plan *plan);
bool plan_reads_whole_input(const Plan *plan);

/* The numbers of those targets of its outer input that a stock join reads. */
Bitmapset *outer_targets_read(const Join *join);

const char *refusal_text(Refusal refusal);

/* The table and column that a stock node's target merely hands on, as a Var of a scan; or NULL. */
const Var *scanned_var(const Plan *plan, const Expr *target);

#endif
