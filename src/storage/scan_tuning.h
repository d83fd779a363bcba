/* What the stock executor's scans of laser tables must be told, and no callback can. */
#ifndef LASER_STORAGE_SCAN_TUNING_H
#define LASER_STORAGE_SCAN_TUNING_H

#include "nodes/execnodes.h"

/* Call it on a plan that has been initialized and has not run. */
void tune_scans(PlanState *root);

/* Re-checks set their plans up later, with no hook. Call this as a bitmap scan starts to read. */
void tune_recheck_scans(void);

#endif
