/* Numbers the members of a bitmap, on several lanes. */
#ifndef LASER_EXEC_DENSE_RANKS_H
#define LASER_EXEC_DENSE_RANKS_H

#include "kernels/selection.h"
#include "runtime/arena.h"

/* Gives the set its `ranks`, and returns its size. Only for the backend's thread. */
uint32_t dense_set_rank(DenseSet *set, int lanes, Arena *arena);

#endif
