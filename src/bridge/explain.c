#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"

#include "bridge/explain.h"
#include "plan/prune.h"

typedef struct Explainer
{
	const LaserQuery *query;
	ExplainState *state;
	bool shows_estimates;
	bool shows_actuals;
	List *shown; /* SharedRels */
} Explainer;

/* The columns and subqueries of one expression, made out to be the columns of a table. */
typedef struct Naming
{
	const LogicalPlan *plan;
	List *numbers;
	List *names;
} Naming;

static char *
column_name(const LogicalPlan *plan, int column)
{
	const char *name = plan_column(plan, column)->name;

	return name != NULL && name[0] != '?' ? pstrdup(name) : psprintf("column_%d", column);
}

static Node *
name_values(Node *node, Naming *naming)
{
	/* From 17 on, the deparser would look for the source of this one in a plan, and has none. */
	if (node != NULL && IsA(node, Param) && ((Param *) node)->paramid >= 0)
	{
		Param *numbered = copyObject((Param *) node);

		numbered->paramkind = PARAM_EXTERN;
		return (Node *) numbered;
	}
	if (node == NULL || !(IsA(node, Var) || IsA(node, Param)))
		return expression_tree_mutator(node, name_values, naming);
	int number = IsA(node, Var) ? ((Var *) node)->varno : ((Param *) node)->paramid;

	if (!list_member_int(naming->numbers, number))
	{
		naming->numbers = lappend_int(naming->numbers, number);
		naming->names =
			lappend(naming->names, makeString(number > 0 ? column_name(naming->plan, number)
														 : psprintf("subquery_%d", -number)));
	}
	return (Node *) makeVar(
		1, (AttrNumber) (*positions_of(list_make1_int(number), naming->numbers) + 1),
		exprType(node), exprTypmod(node), exprCollation(node), 0);
}

static char *
expression_text(const LogicalPlan *plan, Node *expression)
{
	Naming naming = {.plan = plan};
	RangeTblEntry *table = makeNode(RangeTblEntry);
	PlannedStmt statement = {.type = T_PlannedStmt, .rtable = list_make1(table)};

	if (IsA(expression, List))
		return psprintf("(%s IS NOT DISTINCT FROM %s)",
						expression_text(plan, linitial((List *) expression)),
						expression_text(plan, lsecond((List *) expression)));
	if (IsA(expression, Aggref) && ((Aggref *) expression)->aggfnoid == InvalidOid)
		return psprintf(
			"any_value(%s)",
			expression_text(
				plan, (Node *) linitial_node(TargetEntry, ((Aggref *) expression)->args)->expr));
	expression = name_values(expression, &naming);
	table->eref = makeAlias("laser", naming.names);
	table->rtekind = RTE_SUBQUERY;
	return deparse_expression(
		expression, deparse_context_for_plan_tree(&statement, list_make1(NULL)), false, false);
}

static void
show_list(Explainer *explainer, const char *label, List *texts)
{
	if (texts != NIL)
		ExplainPropertyList(label, texts, explainer->state);
}

static void
show_expressions(Explainer *explainer, const char *label, const List *expressions)
{
	List *texts = NIL;
	ListCell *cell;

	foreach (cell, expressions)
		if (lfirst(cell) != NULL)
			texts = lappend(texts, expression_text(explainer->query->plan, lfirst(cell)));
	show_list(explainer, label, texts);
}

static void
show_keys(Explainer *explainer, const Rel *rel)
{
	List *texts = NIL;
	ListCell *cell;

	foreach (cell, rel->keys)
	{
		const Key *key = lfirst(cell);
		bool descending = false;

		if (rel->kind == REL_SORT)
			get_equality_op_for_ordering_op(key->operator_id, &descending);
		texts = lappend(texts, psprintf("%s%s%s", column_name(explainer->query->plan, key->column),
										descending ? " DESC" : "",
										key->nulls_first == descending ? ""
										: key->nulls_first             ? " NULLS FIRST"
																	   : " NULLS LAST"));
	}
	show_list(explainer, "Keys", texts);
}

static uint64
kilobytes(uint64 bytes)
{
	return (bytes + 1023) / 1024;
}

static void
show_count(Explainer *explainer, const char *label, uint64 count)
{
	ExplainPropertyUInteger(label, NULL, count, explainer->state);
}

/* As in PostgreSQL's own nodes, only the text format leaves out a figure of 0. */
static bool
is_worth_showing(const Explainer *explainer, uint64 figure)
{
	return figure > 0 || explainer->state->format != EXPLAIN_FORMAT_TEXT;
}

static void
show_scan_counts(Explainer *explainer, const Rel *scan)
{
	const ScanStats *stats = &scan->scan_stats;
	List *decoded = NIL;
	ListCell *cell;

	show_count(explainer, "Row Groups Read", stats->groups_read);
	show_count(explainer, "Row Groups Skipped", stats->groups_skipped);
	if (is_worth_showing(explainer, stats->bytes_read))
		show_count(explainer, "Bytes Read", stats->bytes_read);
	if (scan->conditions != NIL)
		show_count(explainer, "Rows Removed by Filter", stats->removed_by_filters);
	if (is_worth_showing(explainer, stats->removed_by_joins))
		show_count(explainer, "Rows Removed by Runtime Filters", stats->removed_by_joins);
	foreach (cell, column_list(scan->needed))
		decoded = lappend(decoded, psprintf("%s=%llu of %llu",
											column_name(explainer->query->plan, lfirst_int(cell)),
											stats->rows_decoded, stats->rows_read));
	show_list(explainer, "Rows Decoded", decoded);
}

static void
show_actuals(Explainer *explainer, const Rel *rel)
{
	ExplainState *state = explainer->state;
	const OperatorStats *stats = &rel->stats;
	size_t memory = pool_peak_of(explainer->query->pool, stats);

	if (rel->kind == REL_SCAN)
		show_scan_counts(explainer, rel);
	if (state->summary && is_worth_showing(explainer, memory))
		ExplainPropertyUInteger("Memory", "kB", kilobytes(memory), state);
	if (is_worth_showing(explainer, stats->spilled_bytes))
		ExplainPropertyUInteger("Spilled", "kB", kilobytes(stats->spilled_bytes), state);
	if (rel->kind == REL_AGGREGATE && is_worth_showing(explainer, stats->early_groups))
		show_count(explainer, "Groups Finished Early", stats->early_groups);
	if (rel->kind != REL_AGGREGATE ||
		!is_worth_showing(explainer, stats->compiled_rows + stats->compile_nanoseconds))
		return;
	show_count(explainer, "Rows Through JIT Code", stats->compiled_rows);
	if (state->timing)
		ExplainPropertyFloat("JIT Time", "ms", (double) stats->compile_nanoseconds / 1e6, 3, state);
}

static void
show_details(Explainer *explainer, const Rel *rel)
{
	ExplainState *state = explainer->state;
	List *calls = NIL;
	ListCell *cell;

	show_keys(explainer, rel);
	show_expressions(explainer, rel->kind == REL_JOIN ? "Condition" : "Filter", rel->conditions);
	if (rel->kind == REL_JOIN)
		show_expressions(explainer, "Test", rel->expressions);
	if (rel->kind == REL_AGGREGATE)
		show_expressions(explainer, "Calls", needed_values(rel, rel->expressions));
	if (rel->kind == REL_PROJECT)
		show_expressions(explainer, "Values", needed_values(rel, linitial(rel->expressions)));
	if (rel->kind == REL_STOCK)
		ExplainPropertyText("Reason", rel->reason, state);
	foreach (cell, rel->backend_calls)
		calls = list_append_unique(calls, makeString(lfirst(cell)));
	foreach (cell, calls)
		lfirst(cell) = strVal(lfirst(cell));
	show_list(explainer, "Called in PostgreSQL", calls);

	if (explainer->shows_actuals)
		show_actuals(explainer, rel);
}

static const char *
operator_name(Explainer *explainer, const Rel *rel)
{
	static const char *const kinds[] = {
		[REL_STOCK] = "Stock Subplan", [REL_VALUES] = "Values",       [REL_FILTER] = "Filter",
		[REL_PROJECT] = "Project",     [REL_AGGREGATE] = "Aggregate", [REL_SORT] = "Sort",
		[REL_LIMIT] = "Limit",         [REL_APPEND] = "Append",       [REL_WINDOW] = "Window",
		[REL_EXPAND] = "Expand",
	};
	static const char *const joins[][2] = {
		[INNER_JOIN] = {"Join", "Join"},
		[LEFT_JOIN] = {"Left Join", "Right Join"},
		[FULL_JOIN] = {"Full Join", "Full Join"},
		[SEMI_JOIN] = {"Semi Join", "Right Semi Join"},
		[ANTI_JOIN] = {"Anti Join", "Right Anti Join"},
		[MARK_JOIN] = {"Mark Join", "Mark Join"},
	};

	if (rel->kind == REL_JOIN)
		return psprintf("Hash %s", joins[rel->join][rel->builds_first]);
	if (rel->kind == REL_SHARED)
		for (int i = 0;; i++)
			if (list_nth(explainer->query->shared, i) == rel->shared)
				return psprintf("Shared Result %d", i + 1);
	if (rel->kind != REL_SCAN)
		return kinds[rel->kind];

	const RangeTblEntry *table = exec_rt_fetch(rel->table, explainer->query->node->state);
	const char *name = get_rel_name(table->relid);
	bool has_alias = strcmp(name, table->eref->aliasname) != 0;

	return psprintf("Fusion Scan on %s%s%s", quote_identifier(name), has_alias ? " " : "",
					has_alias ? quote_identifier(table->eref->aliasname) : "");
}

static void
show_heading(Explainer *explainer, const Rel *rel, const char *role)
{
	ExplainState *state = explainer->state;
	const char *name = operator_name(explainer, rel);
	double milliseconds = (double) rel->stats.nanoseconds / 1e6;

	if (state->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyText("Operator", name, state);
		if (role != NULL)
			ExplainPropertyText("Role", role, state);
		if (explainer->shows_estimates)
			ExplainPropertyFloat("Plan Rows", NULL, rel->rows, 0, state);
		if (explainer->shows_actuals)
			show_count(explainer, "Actual Rows", rel->stats.rows);
		if (explainer->shows_actuals && state->timing)
			ExplainPropertyFloat("Own Time", "ms", milliseconds, 3, state);
		return;
	}
	appendStringInfoSpaces(state->str, state->indent * 2);
	appendStringInfo(state->str, "->  %s%s%s", role ? role : "", role ? ": " : "", name);
	if (explainer->shows_estimates)
		appendStringInfo(state->str, "  (rows=%.0f)", rel->rows);
	if (explainer->shows_actuals && state->timing)
		appendStringInfo(state->str, " (actual time=%.3f rows=%llu)", milliseconds,
						 rel->stats.rows);
	else if (explainer->shows_actuals)
		appendStringInfo(state->str, " (actual rows=%llu)", rel->stats.rows);
	appendStringInfoChar(state->str, '\n');
}

/* A join's probe side comes first. A shared result is shown under its first reader. */
static void
show_rel(Explainer *explainer, const Rel *rel, const char *role)
{
	ExplainState *state = explainer->state;
	int indent = state->format == EXPLAIN_FORMAT_TEXT ? 3 : 0;
	List *inputs =
		rel->builds_first ? list_make2(rel_second_input(rel), rel_input(rel)) : rel->inputs;
	ListCell *cell;

	check_stack_depth();
	if (rel->kind == REL_SHARED && !list_member_ptr(explainer->shown, rel->shared))
	{
		explainer->shown = lappend(explainer->shown, rel->shared);
		inputs = list_make1(rel->shared->body);
	}
	ExplainOpenGroup("Operator", NULL, true, state);
	show_heading(explainer, rel, role);
	state->indent += indent;
	show_details(explainer, rel);
	if (inputs != NIL)
	{
		ExplainOpenGroup("Inputs", "Inputs", false, state);
		foreach (cell, inputs)
			show_rel(explainer, lfirst(cell), NULL);
		ExplainCloseGroup("Inputs", "Inputs", false, state);
	}
	state->indent -= indent;
	ExplainCloseGroup("Operator", NULL, true, state);
}

/*
 * Whether row security or a view's barrier keeps rows from the user. A condition that cannot fail
 * may be sampled and tested on those rows too, so its figures would tell what they hold.
 */
static bool
has_hidden_rows(const LaserQuery *query)
{
	bool has_barrier = false;
	bool has_closed_table = false;
	ListCell *cell;

	foreach (cell, query->node->state->es_range_table)
	{
		const RangeTblEntry *entry = lfirst(cell);

		has_barrier |= entry->security_barrier;
		if (entry->rtekind != RTE_RELATION)
			continue;
		int row_security = check_enable_rls(entry->relid, InvalidOid, true);

		if (row_security == RLS_ENABLED)
			return true;

		/* A view brings the policies of its owner, also to a user who is exempt from them. */
		has_barrier |= row_security == RLS_NONE_ENV;
		has_closed_table |= pg_class_aclcheck(entry->relid, GetUserId(), ACL_SELECT) != ACLCHECK_OK;
	}
	return has_barrier && has_closed_table;
}

void
explain_laser_query(const LaserQuery *query, ExplainState *state)
{
	bool is_guarded = has_hidden_rows(query);
	Explainer explainer = {query, state, state->costs && !is_guarded, state->analyze && !is_guarded,
						   NIL};
	ListCell *cell;

	if (state->costs)
		ExplainPropertyInteger("Threads", NULL, query->threads, state);
	if (explainer.shows_actuals && state->summary)
		ExplainPropertyUInteger("Peak Memory", "kB", kilobytes(query->peak_memory), state);
	if (is_guarded && (state->costs || state->analyze))
		ExplainPropertyText("Figures", "withheld, as some rows are hidden from this user", state);
	ExplainOpenGroup("Operators", "Operators", false, state);
	foreach (cell, query->plan->scalars)
	{
		const ScalarQuery *scalar = lfirst(cell);

		if (scalar->is_used && scalar->rel != NULL)
			show_rel(&explainer, scalar->rel,
					 psprintf("subquery_%d", foreach_current_index(cell) + 1));
	}
	show_rel(&explainer, query->plan->root, NULL);
	ExplainCloseGroup("Operators", "Operators", false, state);
}
