#include "postgres.h"

#include "executor/execPartition.h"

#include "plan/partition_pruning.h"

PartitionPruneInfo *
run_time_pruning(const PlannedStmt *statement, const Plan *append)
{
	return IsA(append, Append) ? pruning_of((const Append *) append, statement)
							   : pruning_of((const MergeAppend *) append, statement);
}

bool
pruning_reads_subquery(const PartitionPruneInfo *pruning)
{
	ListCell *hierarchy;
	ListCell *table;

	foreach (hierarchy, pruning->prune_infos)
		foreach (table, lfirst(hierarchy))
			if (lfirst_node(PartitionedRelPruneInfo, table)->exec_pruning_steps != NIL)
				return true;
	return false;
}

static Bitmapset *
unpruned_inputs(const Builder *builder, const Rel *append)
{
	PlanState node = *builder->compiler.parent;
	int count = list_length(append->inputs);
	Bitmapset *kept = NULL;

#if PG_VERSION_NUM >= 180000
	ListCell *pruning;
	ListCell *result;

	forboth (pruning, node.state->es_part_prune_infos, result, node.state->es_part_prune_results)
		if (lfirst(pruning) == append->pruning)
			kept = ((PartitionPruneState *) list_nth(node.state->es_part_prune_states,
													 foreach_current_index(pruning)))
						   ->do_initial_prune
					   ? lfirst(result)
					   : bms_add_range(NULL, 0, count - 1);
#else
	PartitionPruneInfo *initial = copyObject(append->pruning);
	ListCell *hierarchy;
	ListCell *table;

	/* The later steps may call subplans that laser has absorbed. */
	foreach (hierarchy, initial->prune_infos)
		foreach (table, lfirst(hierarchy))
			lfirst_node(PartitionedRelPruneInfo, table)->exec_pruning_steps = NIL;
	ExecInitPartitionPruning(&node, count, initial, &kept);
#endif
	return kept;
}

/* One input always stays, for the estimates. Its own conditions reject its rows. */
static void
prune_append(const Builder *builder, Rel *append)
{
	Bitmapset *kept = unpruned_inputs(builder, append);
	List *inputs = NIL;
	List *sources = NIL;
	ListCell *cell;

	foreach (cell, bms_is_empty(kept) ? list_make1_int(0) : column_list(kept))
	{
		inputs = lappend(inputs, list_nth(append->inputs, lfirst_int(cell)));
		sources = lappend(sources, list_nth(append->sources, lfirst_int(cell)));
	}
	append->inputs = inputs;
	append->sources = sources;
	append->pruning = NULL;
}

static bool
can_be_pruned(const Rel *rel)
{
	return rel->pruning != NULL;
}

void
prune_partitions(Builder *builder)
{
	List *roots = list_make1(builder->plan->root);
	ListCell *root;
	ListCell *cell;

	foreach (cell, builder->plan->scalars)
		if (((ScalarQuery *) lfirst(cell))->rel != NULL)
			roots = lappend(roots, ((ScalarQuery *) lfirst(cell))->rel);
	foreach (root, roots)
		foreach (cell, rels_where(lfirst(root), can_be_pruned))
			prune_append(builder, lfirst(cell));
}
