/* From PostgreSQL's window functions to the window operator. */
#ifndef LASER_PLAN_BUILD_WINDOW_H
#define LASER_PLAN_BUILD_WINDOW_H

#include "plan/build.h"

/* NULL if build_window() can take these WindowFuncs of `node`, and else the reason. */
const char *window_objection(const WindowAgg *node, const List *functions);

Operator *build_window(Builder *builder, Rel *window, Demand demand);

/* Whether laser would go through each frame anew for a function that PostgreSQL merely updates. */
bool stock_window_is_faster(const WindowAgg *node, const List *functions);

#endif
