#include "postgres.h"

#include "bridge/engine.h"
#include "bridge/progress.h"
#include "plan/logical.h"

/* Short queries never touch shared memory. */
#define TICKS_PER_REPORT 64

static Watched *watched;

void
progress_watch(Watched *query)
{
	watched = query;
}

void
progress_tick(void)
{
	ListCell *cell;

	if (watched == NULL || ++watched->ticks % TICKS_PER_REPORT != 0)
		return;
	Progress progress = {.peak_memory = (int64) pool_peak(watched->pool)};

	foreach (cell, watched->scans)
	{
		const Rel *scan = lfirst(cell);

		progress.rows_scanned += (int64) scan->scan_stats.rows_read;
		progress.rows_to_scan += (int64) scan->table_rows;
	}
	engine_loader->report_progress(&progress);
}

void
progress_end(void)
{
	if (watched == NULL)
		engine_loader->report_progress(NULL);
}
