/* The table access method, and the events of the server that it must hear of. */
#ifndef LASER_STORAGE_ACCESS_METHOD_H
#define LASER_STORAGE_ACCESS_METHOD_H

#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/objectaccess.h"
#include "executor/execdesc.h"

#include "loader/interface.h"

/* The loader's copy may wrap any callback but `slot_callbacks`, which identifies laser tables. */
extern const TableAmRoutine laser_table_routine;

void storage_xact_event(XactEvent event);
void storage_subxact_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent);

/* Called after every ExecutorStart, in parallel workers too. */
void storage_after_executor_start(QueryDesc *query);

/* Called before every ExecutorEnd. */
void storage_before_executor_end(QueryDesc *query);

/* Goes around every utility statement, which `proceed` runs. */
void storage_utility(const UtilityCall *call, void (*proceed)(const UtilityCall *call));

/* The object access hook. */
void storage_object_access(ObjectAccessType access, Oid class, Oid object);

#endif
