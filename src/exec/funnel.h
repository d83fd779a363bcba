/* From many lanes to one. */
#ifndef LASER_EXEC_FUNNEL_H
#define LASER_EXEC_FUNNEL_H

#include "exec/operator.h"

/*
 * Delivers the batches of `input` on the backend's thread, in the order of its morsels. The lanes
 * run a bounded distance ahead, and only during a call. An error in a row is raised when its turn
 * comes, and so not at all if the consumer stops before.
 */
Operator *funnel_create(Operator *input);

#endif
