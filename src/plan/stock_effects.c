#include "plan/stock_effects.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"

static bool may_have_effects(const Plan *plan);

static bool
any_may_have_effects(const List *plans)
{
	ListCell *cell;

	foreach (cell, plans)
		if (may_have_effects(lfirst(cell)))
			return true;
	return false;
}

static bool
is_volatile(void *expressions)
{
	return contain_volatile_functions(expressions);
}

/* The planner makes nothing volatile a key of an index, a hash table, a merge or a cache. */
static bool
own_parts_may_have_effects(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_Agg:
		case T_BitmapAnd:
		case T_BitmapHeapScan:
		case T_BitmapIndexScan:
		case T_BitmapOr:
		case T_CteScan:
		case T_Gather:
		case T_GatherMerge:
		case T_Group:
		case T_Hash:
		case T_IncrementalSort:
		case T_IndexOnlyScan:
		case T_IndexScan:
		case T_Material:
		case T_Memoize:
		case T_NamedTuplestoreScan:
		case T_ProjectSet:
		case T_RecursiveUnion:
		case T_SeqScan:
		case T_SetOp:
		case T_Sort:
		case T_Unique:
		case T_WorkTableScan:
			return false;
		case T_Append:
			return any_may_have_effects(((const Append *) plan)->appendplans);
		case T_MergeAppend:
			return any_may_have_effects(((const MergeAppend *) plan)->mergeplans);
		case T_SubqueryScan:
			return may_have_effects(((const SubqueryScan *) plan)->subplan);
		case T_HashJoin:
		case T_MergeJoin:
		case T_NestLoop:
			return is_volatile(((const Join *) plan)->joinqual);
		case T_FunctionScan:
			return is_volatile(((const FunctionScan *) plan)->functions);
		case T_Limit:
			return is_volatile(((const Limit *) plan)->limitOffset) ||
				   is_volatile(((const Limit *) plan)->limitCount);
		case T_Result:
			return is_volatile(((const Result *) plan)->resconstantqual);
		case T_SampleScan:
			return is_volatile(((const SampleScan *) plan)->tablesample);
		case T_ValuesScan:
			return is_volatile(((const ValuesScan *) plan)->values_lists);
		case T_WindowAgg:
			return is_volatile(((const WindowAgg *) plan)->startOffset) ||
				   is_volatile(((const WindowAgg *) plan)->endOffset);
		default:
			return true;
	}
}

static bool
may_have_effects(const Plan *plan)
{
	check_stack_depth();
	return plan != NULL && (own_parts_may_have_effects(plan) || is_volatile(plan->targetlist) ||
							is_volatile(plan->qual) || may_have_effects(plan->lefttree) ||
							may_have_effects(plan->righttree));
}

bool
stock_plan_may_have_effects(const PlannedStmt *statement, const Plan *plan)
{
	return may_have_effects(plan) || any_may_have_effects(statement->subplans);
}
