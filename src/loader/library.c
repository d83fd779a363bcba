#include "postgres.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/hashfn.h"
#include "common/string.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/timestamp.h"

#include "loader/library.h"

#define FOLDER "laser"
#define PACKAGED_FOLDER "laser.packaged"
#define LATEST_LINK "latest"

/* A Debian package that has only been unpacked has not yet linked its engine into FOLDER. */
static char *
path_of(const char *name)
{
	bool is_linked = access(psprintf("%s/" FOLDER, pkglib_path), F_OK) == 0;

	return psprintf("%s/%s/%s", pkglib_path, is_linked ? FOLDER : PACKAGED_FOLDER, name);
}

static bool
is_engine_name(const char *name)
{
	return pg_str_endswith(name, ENGINE_SUFFIX) && strchr(name, '@') != NULL &&
		   strchr(name, '/') == NULL && strlen(name) < sizeof(EngineFile);
}

bool
library_exists(const EngineFile *file)
{
	return is_engine_name(file->name) && access(path_of(file->name), F_OK) == 0;
}

bool
library_find(const char *name, EngineFile *file)
{
	*file = (EngineFile){0};
	if (name != NULL && strchr(name, '/') != NULL)
		return false;
	if (name != NULL && is_engine_name(name))
	{
		strlcpy(file->name, name, sizeof(file->name));
		return library_exists(file);
	}
	char *link = path_of(name == NULL ? LATEST_LINK : psprintf("%s.so", name));

	return readlink(link, file->name, sizeof(file->name) - 1) > 0 && is_engine_name(file->name);
}

static int
newest_first(const ListCell *a, const ListCell *b)
{
	return timestamp_cmp_internal(((InstalledEngine *) lfirst(b))->installed_at,
								  ((InstalledEngine *) lfirst(a))->installed_at);
}

List *
library_list(void)
{
	char *path = path_of("");
	DIR *folder = AllocateDir(path);
	List *engines = NIL;

	if (folder == NULL)
		return NIL;
	for (struct dirent *entry; (entry = ReadDirExtended(folder, path, LOG)) != NULL;)
	{
		struct stat status;

		if (!is_engine_name(entry->d_name) || stat(path_of(entry->d_name), &status) != 0)
			continue;
		InstalledEngine *engine = palloc(sizeof(InstalledEngine));
		strlcpy(engine->file.name, entry->d_name, sizeof(engine->file.name));
		engine->installed_at =
			time_t_to_timestamptz(status.st_mtim.tv_sec) + status.st_mtim.tv_nsec / 1000;
		engines = lappend(engines, engine);
	}
	FreeDir(folder);
	list_sort(engines, newest_first);
	return engines;
}

char *
library_path(const EngineFile *file)
{
	return path_of(file->name);
}

char *
library_build_name(const EngineFile *file)
{
	return pnstrdup(file->name, strcspn(file->name, "@"));
}

uint32
library_key(const EngineFile *file)
{
	return string_hash(file->name, sizeof(file->name)) | 1;
}

/* dlopen() maps a truncated library and then dies of SIGBUS. The section headers come last. */
static bool
is_truncated(const char *path)
{
	FILE *stream = fopen(path, "r");
	ElfW(Ehdr) header;
	struct stat status;

	if (stream == NULL)
		return false;
	bool whole = fread(&header, sizeof(header), 1, stream) == 1 &&
				 fstat(fileno(stream), &status) == 0 &&
				 header.e_shoff + header.e_shnum * header.e_shentsize <= (size_t) status.st_size;
	fclose(stream);
	return !whole;
}

static const char *
misfit_of(const Engine *engine)
{
	if (engine == NULL)
		return "The library is not a laser engine.";
	if (engine->server_major != PG_MAJORVERSION_NUM)
		return psprintf("It was built for PostgreSQL %d.", engine->server_major);
	if (engine->interface != ENGINE_INTERFACE)
		return psprintf("It has interface %d, but the laser.so in this process has interface %d.",
						engine->interface, ENGINE_INTERFACE);
	return NULL;
}

/* Returns why the engine cannot be used, or NULL. */
static const char *
load(const char *path, const Engine **engine)
{
	if (is_truncated(path) || is_truncated(engine_sibling(path, JIT_SUFFIX)) ||
		is_truncated(engine_sibling(path, LAKE_SUFFIX)))
		return "A file of it is truncated or is not a library.";

	void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
	if (handle == NULL)
		return dlerror();
	*engine = dlsym(handle, ENGINE_SYMBOL);
	const char *misfit = misfit_of(*engine);

	/* Or dlopen() would answer with it again after the file has been replaced. */
	if (misfit != NULL)
		dlclose(handle);
	return misfit;
}

const Engine *
library_open(const EngineFile *file, int error_level)
{
	const Engine *engine = NULL;
	const char *problem = load(library_path(file), &engine);

	if (problem == NULL)
		return engine;
	ereport(error_level, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("could not load laser engine \"%s\"", library_build_name(file)),
			errdetail_internal("%s", problem), errhint("Install that build again."));
	return NULL;
}
