/* What the files of the lifter share. */
#ifndef LASER_PLAN_LIFTER_H
#define LASER_PLAN_LIFTER_H

#include "plan/lift.h"
#include "plan/synthesize.h"

/* A stock node's result. */
typedef struct Lifted
{
	Rel *rel;
	List *targets; /* for each target entry a Var, or the Aggref of a partial aggregate */

	/*
	 * The order that the stock node delivers. Nothing says whether the query relies on it, so it is
	 * brought about wherever somebody could: at the top, under a limit, under string_agg().
	 */
	List *order;
	bool is_in_order; /* `rel` has that order already */
} Lifted;

/* What is known of one PARAM_EXEC. */
typedef struct Parameter
{
	Expr *value;        /* while it is bound, or once its init plan has become a Scalar */
	SubPlan *init_plan; /* of a lifted node */
	bool varies;        /* within the lifted plan, so that no stock node can be told its value */
	Lifted cte;         /* a shared CTE's body */
	SharedRel *shared;
} Parameter;

/* A column that a subquery or a nested loop's inner side wants computed for the outer rows. */
typedef struct OuterKey
{
	int column;
	Expr *value;
} OuterKey;

typedef struct Lifter
{
	const PlannedStmt *statement;
	ParamListInfo arguments;
	LaserMode mode;
	LogicalPlan *plan;
	Parameter *parameters;
	Lifting result;

	/* Once this is set, lifting goes on with nonsense until it reaches a node that can stay. */
	Refusal refusal;
	const char *whole_refusal;

	bool keeps_order; /* the consumer of the current node takes its rows in order, maybe not all */
	double scan_cost; /* of the tables so far, in the stock planner's units */
	double pair_cost; /* of comparing all their rows with each outer row; a limit charges it */
	int heap_scans;
	bool lacks_statistics; /* of one of those tables */
	const Plan *node;      /* the current one */
	const Plan *consumer;  /* the node that reads it, or NULL */
	double loops;          /* for how many outer rows the stock plan runs it; 0 if it has none */
	List *outer_keys;      /* OuterKey */
	bool is_rerun;         /* the top node reads values of the stock nodes around it */
	bool has_volatile;
	bool may_overreach; /* too rarely to give up a plan that cannot be run twice */
	bool may_fail_late; /* on rows that a stock join does not get to, after it has delivered others
						 */
} Lifter;

/* The meaning of the Vars in one stock node's expressions. */
typedef struct Scope
{
	Lifter *lifter;
	List *outer;
	List *inner;
	List *index;       /* an index-only scan's columns, as stock expressions */
	List *scanned;     /* what a scan of something other than a table reads */
	Rel *table;        /* or the table */
	List *subqueries;  /* joins without a first input yet, for the SubPlans that were met */
	bool is_uncertain; /* the current subexpression may be skipped for some rows */

	/* Takes the nodes that only some plan nodes know; returns NULL for any other. */
	Expr *(*translate_special)(struct Scope *scope, Node *node);
} Scope;

void refuse(Lifter *lifter, const char *phrase, const char *detail);

/* Refuses the top node, with all below it. */
void refuse_whole(Lifter *lifter, const char *phrase);

Lifted lift(Lifter *lifter, Plan *plan, bool keeps_order);

/* Notes that `rel` is run for more rows than in the stock plan. */
void note_overreach(Lifter *lifter, const Rel *rel);

/* What laser computes in full under a limit, where the stock `plan` may not; or NULL. */
const Rel *excess_under_limit(const Plan *plan, const Rel *rel);

bool plan_reads_varying_parameter(const Lifter *lifter, const Plan *plan);
/* Whether running it more or less often than the stock plan does might show. */
bool rel_may_have_effects(const Rel *rel);

/* Refuses an ordering operator whose family lacks the comparison function that a sort needs. */
void require_sortable(Lifter *lifter, Oid operator_id);

/* Takes and gives an expression or a List of them. */
void *translate(Scope *scope, const void *expression);

/* Joins the scope's pending subqueries to the rows. */
void attach_subqueries(Scope *scope, Lifted *rows);

/* The same, if only `readers` read their results. Rows that those turn away run no subquery. */
void attach_subqueries_of(Scope *scope, Lifted *rows, const void *readers);

/* These translate stock expressions, and apply them. */
void apply_conditions(Scope *scope, Lifted *rows, const List *conditions);
Lifted apply_targets(Scope *scope, Lifted rows, const List *entries);

/* A node's own conditions and target list. */
Lifted finish_node(Scope *scope, Lifted rows, const Plan *plan);

/* The column that holds `expression`, which is added if need be. */
int ensure_column(Lifter *lifter, Rel **rel, Expr *expression, const char *name);

int target_column(const Lifted *rows, AttrNumber position);
void enforce_order(Lifted *rows);

/* Gives a source of rows one more column, which counts them, and promises that order. */
Lifted number_rows(Lifter *lifter, Rel *source);

/* A new reader of `rows`, which is the body of `shared`. */
Lifted read_shared(Lifter *lifter, SharedRel *shared, const Lifted *rows);

/* The rows of all `inputs`, which have the same number of targets. */
Lifted append_rows(Lifter *lifter, const Lifted *inputs, int count);

/* A join's second input may read its first's columns: turns that into conditions, or marks it. */
Rel *join_correlated(JoinKind kind, Rel *first, Rel *second, List *conditions);

/* Makes an equality of `rows` with an outer row one that a hash table can serve, if it can be. */
void expose_correlated_key(Lifter *lifter, Lifted *rows, Expr *condition);

/* The same for a subquery's test, whose right operands are columns. Takes a List of conditions. */
void expose_test_keys(Lifter *lifter, List *conditions);

/* A column that has `value` for every outer row, whether or not the stock plan computes it. */
Expr *outer_key_for(Lifter *lifter, Expr *value);

/* Gives an equality of two types that no hash table can serve operands of one type, if it can. */
void unify_key_types(Lifter *lifter, Expr *condition);

/* Adds to `outer` the keys that `reader` wants of it. */
Rel *compute_outer_keys(Lifter *lifter, Rel *outer, const Rel *reader);

/* Like rel_free_columns(), with what they are computed from instead of such keys. */
Bitmapset *outer_columns_read(const Lifter *lifter, const Rel *reader);

/* These add to `scan_cost` what laser pays where the stock plan takes a short cut. */
void charge_scan(Lifter *lifter, Oid table, bool backend_replaces_index);
void charge_index_probes(Lifter *lifter, Oid table, const Lifted *rows, const Bitmapset *probed);
void charge_whole_result(Lifter *lifter, const Plan *plan);
void charge_volatile_calls(Lifter *lifter);

/* Adds to `pair_cost` if the scan `rel` reads outer rows, and has no key to find them by. */
void note_unkeyed_pairs(Lifter *lifter, Oid table, const Rel *rel);

/* Each row `count` times, which is a bigint. */
Rel *repeat_by_count(Lifter *lifter, Rel *input, Expr *count);

void require_groupable(Lifter *lifter, const List *keys);

/* An argument of `call` that is not evaluated for a row that its FILTER rejects. */
Expr *filtered_argument(const Aggref *call, Expr *argument);

/* Puts `input` under an aggregate, in place, with what its calls' DISTINCT and ORDER BY need. */
void complete_aggregate(Lifter *lifter, Rel *aggregate, Lifted input);

Expr *translate_subplan(Scope *scope, SubPlan *subplan);
Expr *translate_parameter(Scope *scope, Param *parameter);

/* A value like `model` that raises an error where it is read. */
Expr *failing_value(Lifter *lifter, const Expr *model, const char *sqlstate, const char *message);

Expr *table_column(Scope *scope, const Var *var);
Lifted lift_table_scan(Lifter *lifter, Scan *scan);

/* Leaves only the sampling to the stock executor, whose errors could not be taken back. */
bool sample_scan_can_split(const SampleScan *scan);
Lifted lift_sample_scan(Lifter *lifter, SampleScan *scan);

Lifted lift_subquery_scan(Lifter *lifter, SubqueryScan *scan);
Lifted lift_cte_scan(Lifter *lifter, CteScan *scan);
Lifted lift_values_scan(Lifter *lifter, ValuesScan *scan);
Lifted lift_function_scan(Lifter *lifter, FunctionScan *scan);
Lifted lift_project_set(Lifter *lifter, ProjectSet *project);
Lifted lift_result(Lifter *lifter, Result *result);
Lifted lift_append(Lifter *lifter, Plan *plan, List *children);
Lifted lift_join(Lifter *lifter, Join *join);
Lifted lift_limit(Lifter *lifter, Limit *limit);
Lifted lift_agg(Lifter *lifter, Agg *agg);
Lifted lift_window(Lifter *lifter, WindowAgg *node);
Lifted lift_group(Lifter *lifter, Group *group);
Lifted lift_unique(Lifter *lifter, Unique *unique);
Lifted lift_set_operation(Lifter *lifter, SetOp *set);

#endif
