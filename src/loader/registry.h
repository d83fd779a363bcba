/* Shared memory: which engine is current for the cluster, and which one each process runs. */
#ifndef LASER_LOADER_REGISTRY_H
#define LASER_LOADER_REGISTRY_H

#include "loader/library.h"

typedef struct EngineChoice
{
	EngineFile file; /* empty if none is installed */
	bool pinned;     /* a restart keeps to this engine */
} EngineChoice;

/* Changes with the choice, and is never 0. Takes no lock. */
uint32 registry_generation(void);

EngineChoice registry_choice(void);
void registry_choose(const EngineChoice *choice);

/* If the current engine's file is gone, chooses as a restart would. */
void registry_replace_if_removed(void);

/* These name an engine by its library_key(). */
void registry_announce(uint32 key);
int registry_count_users(uint32 key);
uint32 registry_leader_key(void); /* for a parallel worker */

#endif
