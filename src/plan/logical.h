/*
 * laser's logical plan: a tree of relational operators over numbered columns.
 *
 * A column's number is unique in its plan. Expressions are PostgreSQL's trees, whose Vars are
 * those columns (see compile.h). An operator passes on all columns of its inputs unless its kind
 * says otherwise; which ones are really carried is settled afterwards, in `needed`.
 */
#ifndef LASER_PLAN_LOGICAL_H
#define LASER_PLAN_LOGICAL_H

#include "nodes/plannodes.h"

#include "exec/join.h"
#include "exec/scan.h"

typedef enum RelKind
{
	REL_SCAN,    /* a table */
	REL_STOCK,   /* a part of the plan that stays on the stock executor */
	REL_VALUES,  /* `expressions` has a list for each row */
	REL_SHARED,  /* reads a SharedRel */
	REL_FILTER,  /* applies `conditions` in their order */
	REL_PROJECT, /* adds columns; with several lists in `expressions`, a row for each */
	REL_EXPAND,  /* adds the columns of set-returning functions, and each row's number in its set */
	REL_JOIN,    /* semi, anti and mark joins pass on the first input's columns only */
	REL_AGGREGATE, /* an input column that is no key has the value of the group's first row */
	REL_WINDOW, /* adds a column for each WindowFunc; `stock` is its WindowAgg, `keys` all its keys
				 */
	REL_SORT,
	REL_LIMIT,
	REL_APPEND /* has only its own columns */
} RelKind;

/* A key of a grouping or an order. */
typedef struct Key
{
	int column;
	Oid operator_id; /* "=", "<" or ">". A grouping without one tells all values apart that differ.
					  */
	Oid collation;
	bool nulls_first;
} Key;

typedef struct Rel Rel;

/* A result that is computed once. */
typedef struct SharedRel
{
	Rel *body;
	Bitmapset *needed;
	List *readers;
	const struct SharedRel
		*domain; /* the last that it was bound to, and its copies of those values */
	List *copies;
	bool unnested;
	bool optimized;
	struct Spool *spool;
} SharedRel;

struct Rel
{
	RelKind kind;
	List *inputs;
	List *columns; /* the numbers of those that it adds */

	/*
	 * Of a scan, a filter, a join or an aggregate's input. In a join, a two-element List instead of
	 * an expression says that those two columns are indistinguishable, or both NULL.
	 */
	List *conditions;

	/*
	 * An aggregate's calls; a mark join's test, if its mark can be NULL; a limit's two counts; the
	 * outer columns that a shared body reads, until it is unnested.
	 */
	List *expressions;

	List *keys; /* of an aggregate, a sort, or a limit WITH TIES */

	/*
	 * Where `columns` come from, as one integer list per input: a scan's attribute numbers, the
	 * columns of a shared body or of each input of an append.
	 */
	List *sources;

	JoinKind join;       /* one of the kinds that deliver the first input's rows */
	bool is_dependent;   /* a join whose second input reads columns of its first */
	bool is_subquery;    /* such a join that stands for a subquery in an expression */
	int asking;          /* if not 0, the column that says which rows need that subquery */
	bool builds_first;   /* a join that makes its hash table of the first input */
	bool is_serial;      /* an aggregate that needs its input in order */
	bool wants_extremes; /* a scan that feeds only min() and max() of its columns */
	Index table;         /* in the range table */
	Plan *stock;
	const Rel *passed_over; /* what `stock` was lifted to, if it stays only because it is cheaper */
	const char *reason;     /* why `stock` stays there */
	SharedRel *shared;
	int64 rank_limit; /* if not 0, a window's rows whose rank() is greater are not wanted */
	double fanout;    /* an expansion's rows for each of its input, as the stock planner expects */

	PartitionPruneInfo *pruning; /* of an append that is yet to lose some of its inputs */

	Bitmapset *needed; /* the columns that it delivers, in the order of their numbers */
	double rows;       /* an estimate */
	double table_rows; /* the same, before the conditions of a scan */

	/* Filled in as operators are built and run. */
	const Operator *op; /* of a join */
	int key_columns[2]; /* its last key on the probe and the build side, where that is a mere column
						 */
	List *runtime_filters;
	List *later_conditions; /* of the filters right above it, for skipping row groups */
	List *backend_calls;
	struct PlanState *stock_state;
	OperatorStats stats;
	ScanStats scan_stats;
};

typedef struct Column
{
	Var *var;
	const char *name;

	/* Estimates. */
	double distinct;
	const Rel *origin; /* where its values first appear, and in how many rows */
	double origin_rows;
	bool has_range;
	int64 min;
	int64 max;
} Column;

/* A subquery that is run once, before the rest. Without `rel`, `value` is an error. */
typedef struct ScalarQuery
{
	Rel *rel;
	int column;
	bool is_used;
	Scalar value;
} ScalarQuery;

typedef struct LogicalPlan
{
	List *columns;
	Rel *root;
	List *targets; /* the column of each entry of the stock plan's target list */
	List *scalars; /* ScalarQuery; one may read those before it */

	/* It may fail where the stock plan would not, which can take over only before the first row. */
	bool is_all_or_nothing;
} LogicalPlan;

int plan_add_column(LogicalPlan *plan, Oid type, int32 typmod, Oid collation, const char *name);
int plan_add_column_for(LogicalPlan *plan, const Expr *expression, const char *name);
int plan_copy_column(LogicalPlan *plan, int column);
Column *plan_column(const LogicalPlan *plan, int column);
Expr *plan_var(const LogicalPlan *plan, int column);
List *plan_vars(const LogicalPlan *plan, const List *columns);

Key *key_make(int column, Oid operator_id, Oid collation, bool nulls_first);

/* A key like `model` on another column. */
Key *key_on(int column, const Key *model);

Rel *rel_make(RelKind kind, Rel *input);

static inline Rel *
rel_input(const Rel *rel)
{
	return linitial(rel->inputs);
}

static inline Rel *
rel_second_input(const Rel *rel)
{
	return lsecond(rel->inputs);
}

static inline bool
rel_is_stock(const Rel *rel)
{
	return rel->kind == REL_STOCK;
}

/* One row without columns. */
Rel *one_row(void);

/* Whether `rel` is that, perhaps with computed columns. */
bool is_one_row(const Rel *rel);

/* Adds a condition, as far down as it may go. */
Rel *rel_filter(Rel *rel, Expr *condition);

/* Adds the column `column`. */
Rel *rel_project(Rel *rel, int column, Expr *expression);

/* An inner join gets its conditions as a filter above it, where the join order will find them. */
Rel *rel_join(JoinKind kind, Rel *first, Rel *second, List *conditions);

/* Adds a call to an aggregate, unless it is there, and returns the call's column. */
int rel_add_call(LogicalPlan *plan, Rel *aggregate, Aggref *call);

/* Reads `sources` of the body as new columns. */
Rel *rel_read_shared(LogicalPlan *plan, SharedRel *shared, List *sources);

/* A reader of all of the body's columns, which keeps the numbers by which the plan knows them. */
Rel *rel_read_shared_as_is(LogicalPlan *plan, SharedRel *shared);

/* Adds one column, which numbers the rows in their order. */
Rel *rel_number_rows(LogicalPlan *plan, Rel *input);

Bitmapset *rel_outputs(const Rel *rel);
Bitmapset *key_columns(const Rel *rel);

/* The columns that the expressions at and below `rel` take from outside. */
Bitmapset *rel_free_columns(const Rel *rel);

/* Those of `rel` and the operators below it, shared bodies included, for which `test` holds. */
List *rels_where(const Rel *rel, bool (*test)(const Rel *rel));
bool rel_contains(const Rel *rel, bool (*test)(const Rel *rel));

/* These look at one operator's own expressions. */
bool rel_is_volatile(const Rel *rel);
bool rel_can_fail(const Rel *rel);
bool rel_calls_backend(const Rel *rel);
bool rel_can_throw(const Rel *rel); /* see expression_can_throw() */

Bitmapset *columns_of(const void *expression);
Bitmapset *column_set(const List *columns);
List *column_list(const Bitmapset *columns);

/* A copy of an expression or a List of them, with each of `columns` replaced by one of `copies`. */
void *replace_columns(const LogicalPlan *plan, const void *expression, const Bitmapset *columns,
					  const List *copies);

/* The column that `expression` merely is or relabels, or 0. */
int column_in(const Expr *expression);

/* An expression walker: whether it reads a ScalarQuery. */
bool reads_scalar(Node *node, void *context);

/*
 * False unless a limit's counts are valid constants. Ties aside, the numbers of the rows that it
 * keeps are above `offset`, and at most `last`.
 */
bool read_limit(const List *counts, int64 *offset, int64 *last);

/* Whether an expression, a call of an aggregate or a List of them has a volatile function. */
bool has_effects(const void *expression);

/* Whether it makes no difference, except in time, which rows an expression or List of them sees. */
bool is_movable(const void *expression);

/* Whether a hash table can serve `condition`, and if so its operands. */
bool split_equality(const Expr *condition, Expr **left, Expr **right);

#endif
