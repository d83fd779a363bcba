/*
 * The registry is small enough for the spare shared memory that every server has, so laser needs
 * no preloading. It has no lock of its own, and borrows the one under which it is created.
 */
#include "postgres.h"

#include <unistd.h>

#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "storage/shmem.h"

#include "loader/registry.h"

/* In the data directory. It holds a build name. */
#define PIN_FILE "laser.pinned"
#define NEW_PIN_FILE PIN_FILE ".tmp"

typedef struct Registry
{
	pg_atomic_uint32 generation;
	EngineChoice choice;
	pg_atomic_uint32 keys[FLEXIBLE_ARRAY_MEMBER]; /* per PGPROC; 0 without an engine */
} Registry;

static Registry *registry;

static EngineChoice
choice_at_start(void)
{
	EngineChoice choice = {0};
	char build[NAMEDATALEN] = {0};
	FILE *pin = AllocateFile(PIN_FILE, "r");

	if (pin != NULL)
	{
		choice.pinned = fgets(build, sizeof(build), pin) && library_find(build, &choice.file);
		FreeFile(pin);
		if (!choice.pinned)
			ereport(WARNING, errmsg("pinned laser engine \"%s\" is not installed", build));
	}
	if (!choice.pinned && !library_find(NULL, &choice.file))
		choice.file = (EngineFile){0};
	return choice;
}

static pg_atomic_uint32 *
key_of(const PGPROC *process)
{
	return &registry->keys[process - ProcGlobal->allProcs];
}

static void
detach(int code, Datum argument)
{
	pg_atomic_write_u32(key_of(MyProc), 0);
}

static void
attach(void)
{
	if (registry != NULL)
		return;

	size_t size = offsetof(Registry, keys) + ProcGlobal->allProcCount * sizeof(pg_atomic_uint32);
	bool found;

	/* Chosen beforehand, so that no error can leave the registry half made. */
	EngineChoice first = choice_at_start();

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	registry = ShmemInitStruct(SHARED_NAME("registry"), size, &found);
	if (!found)
	{
		pg_atomic_init_u32(&registry->generation, 1);
		registry->choice = first;
		for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
			pg_atomic_init_u32(&registry->keys[i], 0);
	}
	LWLockRelease(AddinShmemInitLock);
	on_shmem_exit(detach, 0);
}

uint32
registry_generation(void)
{
	attach();
	return pg_atomic_read_u32(&registry->generation);
}

EngineChoice
registry_choice(void)
{
	attach();
	LWLockAcquire(AddinShmemInitLock, LW_SHARED);
	EngineChoice choice = registry->choice;
	LWLockRelease(AddinShmemInitLock);
	return choice;
}

static void
save_pin(const EngineChoice *choice)
{
	if (!choice->pinned)
	{
		if (access(PIN_FILE, F_OK) == 0)
			durable_unlink(PIN_FILE, ERROR);
		return;
	}
	FILE *pin = AllocateFile(NEW_PIN_FILE, "w");
	if (pin == NULL || fputs(library_build_name(&choice->file), pin) < 0 || FreeFile(pin) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", NEW_PIN_FILE));
	durable_rename(NEW_PIN_FILE, PIN_FILE, ERROR);
}

void
registry_choose(const EngineChoice *choice)
{
	attach();
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	save_pin(choice);
	registry->choice = *choice;
	pg_atomic_fetch_add_u32(&registry->generation, 2);
	LWLockRelease(AddinShmemInitLock);
}

void
registry_announce(uint32 key)
{
	attach();
	pg_atomic_write_u32(key_of(MyProc), key);
}

int
registry_count_users(uint32 key)
{
	int users = 0;

	attach();
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
		users += pg_atomic_read_u32(&registry->keys[i]) == key;
	return users;
}

uint32
registry_leader_key(void)
{
	attach();
	return pg_atomic_read_u32(key_of(MyProc->lockGroupLeader));
}
