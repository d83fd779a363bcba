#include "exec/loop_checks.h"

#include <math.h>

void
loop_clear_totals(const LoopChecks *checks, LoopTotal *totals)
{
	for (int i = 0; i < checks->loop->total_count; i++)
		for (int part = 0; part < LOOP_MAX_WIDTH; part++)
			totals[i][part] = reduction_identity(checks->total_reductions[i]);
}

void
loop_merge_totals(const LoopChecks *checks, LoopTotal *totals)
{
	for (int i = 0; i < checks->loop->total_count; i++)
		for (int part = 1; part < LOOP_MAX_WIDTH; part++)
			totals[i][0] =
				reduction_merge(checks->total_reductions[i], totals[i][0], totals[i][part]);
}

/* Of a step's magnitude. Whatever else a limited step can rest on is a boolean. */
static double
bound_of(const LoopStep *step, const int64_t *parameters, const double *bounds)
{
	switch (step->operation)
	{
		case LOOP_LITERAL:
			return fabs((double) step->number);
		case LOOP_PARAMETER:
			return fabs((double) parameters[step->number]);
		case LOOP_ADD:
		case LOOP_SUBTRACT:
			return bounds[step->operands[0]] + bounds[step->operands[1]];
		case LOOP_MULTIPLY:
			return bounds[step->operands[0]] * bounds[step->operands[1]];
		case LOOP_SELECT:
			return fmax(bounds[step->operands[1]], bounds[step->operands[2]]);
		default:
			return 1;
	}
}

bool
loop_was_exact(const LoopChecks *checks, const int64_t *parameters, const LoopTotal *totals)
{
	const Loop *loop = checks->loop;
	double bounds[LOOP_MAX_STEPS];

	for (int i = 0; i < loop->step_count; i++)
	{
		int magnitude = checks->magnitudes[i];

		bounds[i] = magnitude != 0 ? (double) totals[magnitude - 1][0] + 1
								   : bound_of(&loop->steps[i], parameters, bounds);
		if (checks->limits[i] != 0 && bounds[i] >= (double) (INT64_C(1) << checks->limits[i]))
			return false;
	}
	return totals[checks->trouble_total][0] == 0;
}
