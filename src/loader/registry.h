/* Shared memory: which engine is current for the cluster, and which one each process runs. */
#ifndef LASER_LOADER_REGISTRY_H
#define LASER_LOADER_REGISTRY_H

#include "loader/library.h"

typedef struct EngineChoice
{
	EngineFile file; /* empty if none is installed */
	bool pinned;     /* a restart keeps to this build name */
} EngineChoice;

/* Changes with every registry_choose(), and is never 0. Takes no lock. */
uint32 registry_generation(void);

EngineChoice registry_choice(void);
void registry_choose(const EngineChoice *choice);

/* These name an engine by its library_key(). */
void registry_announce(uint32 key);
int registry_count_users(uint32 key);
uint32 registry_leader_key(void); /* for a parallel worker */

#endif
