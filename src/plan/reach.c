#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "plan/reach.h"
#include "plan/synthesize.h"

/* The innermost are kept, so that a CASE with a subquery in each arm does not cost their square. */
#define MOST_CONDITIONS 8

typedef struct Search
{
	const Bitmapset *columns;
	List *conditions;
} Search;

static bool
reads(const Search *search, const void *expression)
{
	return bms_overlap(columns_of(expression), search->columns);
}

static Expr *
make_truth_test(Expr *argument, BoolTestType type)
{
	BooleanTest *test = makeNode(BooleanTest);

	test->arg = argument;
	test->booltesttype = type;
	test->location = -1;
	return (Expr *) test;
}

static bool
collect_operand(Node *node, List **operands)
{
	*operands = lappend(*operands, node);
	return false;
}

/* The only operand of `node` that reads the columns, or NULL. */
static Node *
only_reader(const Search *search, Node *node)
{
	List *operands = NIL;
	List *readers = NIL;
	ListCell *cell;

	expression_tree_walker(node, collect_operand, &operands);
	foreach (cell, operands)
		if (reads(search, lfirst(cell)))
			readers = lappend(readers, lfirst(cell));
	return list_length(readers) == 1 ? linitial(readers) : NULL;
}

/* AND, OR and COALESCE go on to an operand only if those before it have not settled the result. */
static void
pass_operands(Search *search, const Node *node, const List *operands)
{
	ListCell *cell;

	foreach (cell, operands)
	{
		if (reads(search, lfirst(cell)))
			return;
		Expr *is_open =
			IsA(node, CoalesceExpr)
				? make_null_test(lfirst(cell), IS_NULL)
				: make_truth_test(lfirst(cell), is_orclause(node) ? IS_NOT_TRUE : IS_NOT_FALSE);

		search->conditions = lappend(search->conditions, is_open);
	}
}

/* An arm's test may read the value after CASE, so it is asked in a CASE of its own. */
static Expr *
is_taken(const CaseExpr *choice, const CaseWhen *arm, bool answer)
{
	CaseExpr *test = (CaseExpr *) make_case(arm->expr, (Expr *) makeBoolConst(answer, false),
											(Expr *) makeBoolConst(!answer, false));

	test->arg = choice->arg;
	return (Expr *) test;
}

static void
pass_arms(Search *search, const CaseExpr *choice, const Node *reader)
{
	ListCell *cell;

	foreach (cell, choice->args)
	{
		const CaseWhen *arm = lfirst(cell);

		if (reads(search, arm->expr) || reads(search, arm->result))
		{
			if ((const Node *) arm->result == reader)
				search->conditions = lappend(search->conditions, is_taken(choice, arm, true));
			return;
		}
		search->conditions = lappend(search->conditions, is_taken(choice, arm, false));
	}
}

/* Whether `node` compares the value after CASE, and so means nothing outside of `choice`. */
static bool
is_simple_test(const CaseExpr *choice, const Node *node)
{
	ListCell *cell;

	foreach (cell, choice->arg != NULL ? choice->args : NIL)
		if ((const Node *) lfirst_node(CaseWhen, cell)->expr == node)
			return true;
	return false;
}

List *
conditions_to_reach(const void *expression, const Bitmapset *columns, const Bitmapset *known)
{
	Search search = {columns, NIL};
	Node *node = reads(&search, expression) ? (Node *) expression : NULL;
	List *usable = NIL;
	ListCell *cell;

	while (node != NULL)
	{
		Node *reader = only_reader(&search, node);

		CHECK_FOR_INTERRUPTS();
		if (IsA(node, BoolExpr))
			pass_operands(&search, node, ((BoolExpr *) node)->args);
		else if (IsA(node, CoalesceExpr))
			pass_operands(&search, node, ((CoalesceExpr *) node)->args);
		else if (IsA(node, CaseExpr) && !reads(&search, ((CaseExpr *) node)->arg))
			pass_arms(&search, (CaseExpr *) node, reader);
		node = IsA(node, CaseExpr) && is_simple_test((CaseExpr *) node, reader) ? NULL : reader;
	}
	for_each_from (cell, search.conditions,
				   Max(list_length(search.conditions) - MOST_CONDITIONS, 0))
		if (bms_is_subset(columns_of(lfirst(cell)), known) && !reads_scalar(lfirst(cell), NULL) &&
			is_movable(lfirst(cell)))
			usable = lappend(usable, lfirst(cell));
	return usable;
}
