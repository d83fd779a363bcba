/* Has EXPLAIN VERBOSE say why a plan, or its top, stays on the stock executor. */
#ifndef LASER_BRIDGE_DECLINED_H
#define LASER_BRIDGE_DECLINED_H

#include "loader/interface.h"
#include "plan/lift.h"

bool reads_laser_table(const PlannedStmt *statement);

void note_declined(const QueryDesc *query, Refusal refusal);

/* Runs the utility statement. */
void explain_declined(const UtilityCall *call);

#endif
