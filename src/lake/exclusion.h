/* Lets the stock executor skip files and row groups, as it would tables by their constraints. */
#ifndef LASER_LAKE_EXCLUSION_H
#define LASER_LAKE_EXCLUSION_H

#include "exec/morsel.h"
#include "nodes/primnodes.h"

/* What holds for every row of a morsel's column, as expressions of `column`. */
List *column_constraints(Var *column, const MorselColumn *known);

#endif
