/* The registry has no lock of its own, and borrows the one under which it is created. */
#include "postgres.h"

#include <unistd.h>

#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/lwlock.h"
#include "storage/proc.h"

#include "loader/registry.h"
#include "loader/shared.h"

/* In the data directory. It holds the name of an engine's file. */
#define PIN_FILE "laser.pinned"
#define NEW_PIN_FILE PIN_FILE ".tmp"

typedef struct Registry
{
	pg_atomic_uint32 generation;
	EngineChoice choice;
	pg_atomic_uint32 keys[FLEXIBLE_ARRAY_MEMBER]; /* per PGPROC; 0 without an engine */
} Registry;

static Registry *registry;

/* Failing the pinned file, another engine of its build name will do. */
static bool
find_pinned(EngineFile *file)
{
	FILE *stream = AllocateFile(PIN_FILE, "r");
	EngineFile pin = {0};

	if (stream == NULL)
		return false;
	bool has_name = fscanf(stream, "%127s", pin.name) == 1;

	FreeFile(stream);
	if (has_name &&
		(library_find(pin.name, file) || library_find(library_build_name(&pin), file)) &&
		library_exists(file))
		return true;
	ereport(LOG, errmsg("pinned laser engine \"%s\" is not installed", pin.name));
	return false;
}

static EngineChoice
choice_at_start(void)
{
	EngineChoice choice = {0};

	choice.pinned = find_pinned(&choice.file);
	if (choice.pinned || (library_find(NULL, &choice.file) && library_exists(&choice.file)))
		return choice;
	List *installed = library_list();

	choice.file =
		installed == NIL ? (EngineFile){0} : ((InstalledEngine *) linitial(installed))->file;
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
init_registry(void *area, void *first_choice)
{
	Registry *fresh = area;

	pg_atomic_init_u32(&fresh->generation, 1);
	fresh->choice = *(EngineChoice *) first_choice;
	for (uint32 i = 0; i < ProcGlobal->allProcCount; i++)
		pg_atomic_init_u32(&fresh->keys[i], 0);
}

static void
attach(void)
{
	if (registry != NULL)
		return;
	size_t size = offsetof(Registry, keys) + ProcGlobal->allProcCount * sizeof(pg_atomic_uint32);
	EngineChoice first = choice_at_start();

	registry = shared_attach(SHARED_NAME("registry"), size, init_registry, &first);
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
publish(const EngineChoice *choice)
{
	registry->choice = *choice;
	pg_atomic_fetch_add_u32(&registry->generation, 2);
}

void
registry_replace_if_removed(void)
{
	EngineChoice current = registry_choice();

	if (library_exists(&current.file))
		return;
	EngineChoice next = choice_at_start();

	if (!library_exists(&next.file))
		return;
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	if (strcmp(registry->choice.file.name, current.file.name) == 0)
		publish(&next);
	LWLockRelease(AddinShmemInitLock);
	ereport(LOG, errmsg("laser engine \"%s\" takes the place of one that has been removed",
						library_build_name(&next.file)));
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
	if (pin == NULL || fprintf(pin, "%s\n", choice->file.name) < 0 || FreeFile(pin) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", NEW_PIN_FILE));
	durable_rename(NEW_PIN_FILE, PIN_FILE, ERROR);
}

void
registry_choose(const EngineChoice *choice)
{
	attach();
	shared_require(ERROR);
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	save_pin(choice);
	publish(choice);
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
