#include "postgres.h"

#include "storage/access_method.h"

const TableAmRoutine laser_table_routine = {.type = T_TableAmRoutine};

void
storage_xact_event(XactEvent event)
{
}

void
storage_subxact_event(SubXactEvent event, SubTransactionId subxact, SubTransactionId parent)
{
}

void
storage_after_executor_start(QueryDesc *query)
{
}

void
storage_before_executor_end(QueryDesc *query)
{
}

void
storage_object_access(ObjectAccessType access, Oid class, Oid object)
{
}
