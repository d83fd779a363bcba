/* Shared memory: what the engines of all connections are doing. Loader has the contracts. */
#ifndef LASER_LOADER_ACTIVITY_H
#define LASER_LOADER_ACTIVITY_H

#include "loader/interface.h"

/* Comes before the rest, on the backend's thread. */
void activity_attach(void);

bool activity_claim_thread(void);
void activity_release_thread(void);
void activity_count_query(const char *declined_because);
void activity_report_progress(const Progress *progress);

#endif
