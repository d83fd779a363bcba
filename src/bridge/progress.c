#include "postgres.h"

#include "utils/timestamp.h"

#include "bridge/engine.h"
#include "bridge/progress.h"

#define REPORT_INTERVAL_MS 1

static Watched *watched;

static bool
is_table_scan(const Rel *rel)
{
	return rel->kind == REL_SCAN;
}

Watched
progress_prepare(const LogicalPlan *plan, const MemoryPool *pool)
{
	List *scans = rels_where(plan->root, is_table_scan);
	ListCell *cell;

	foreach (cell, plan->scalars)
	{
		const ScalarQuery *scalar = lfirst(cell);

		if (scalar->is_used && scalar->rel != NULL)
			scans = list_concat_unique_ptr(scans, rels_where(scalar->rel, is_table_scan));
	}
	return (Watched){.scans = scans, .pool = pool};
}

void
progress_enter(Watched *query)
{
	query->outer = watched;
	watched = query;
	progress_tick();
}

void
progress_leave(const Watched *query)
{
	watched = query->outer;
}

static void
add_progress(Progress *progress, const Watched *query)
{
	ListCell *cell;

	progress->peak_memory += (int64) pool_peak(query->pool);
	foreach (cell, query->scans)
	{
		const Rel *scan = lfirst(cell);
		int64 rows = (int64) (scan->scan_stats.rows_read + scan->scan_stats.rows_skipped);

		progress->rows_scanned += rows;
		progress->rows_to_scan += Max((int64) scan->table_rows, rows);
	}
}

void
progress_tick(void)
{
	if (watched == NULL)
		return;
	TimestampTz now = GetCurrentTimestamp();
	Progress progress = {0};

	if (!TimestampDifferenceExceeds(watched->reported_at, now, REPORT_INTERVAL_MS))
		return;
	watched->reported_at = now;
	for (const Watched *query = watched; query != NULL; query = query->outer)
		add_progress(&progress, query);
	engine_loader->report_progress(&progress);
}

void
progress_end(void)
{
	if (watched == NULL)
		engine_loader->report_progress(NULL);
}
