/* The engines' files, which src/install/libraries.sh puts in $libdir/laser. */
#ifndef LASER_LOADER_LIBRARY_H
#define LASER_LOADER_LIBRARY_H

#include "loader/interface.h"

/* One installed engine. No two have the same name, even if they have the same build name. */
typedef struct EngineFile
{
	char name[2 * NAMEDATALEN];
} EngineFile;

typedef struct InstalledEngine
{
	EngineFile file;
	TimestampTz installed_at;
} InstalledEngine;

/* Finds an engine by its file's name, the newest of a build name, or for NULL the newest of all. */
bool library_find(const char *name, EngineFile *file);

bool library_exists(const EngineFile *file);

/* A list of InstalledEngine, the newest first. */
List *library_list(void);

char *library_path(const EngineFile *file);
char *library_build_name(const EngineFile *file);

/* Stands for the file where there is no room for its name. Never 0. */
uint32 library_key(const EngineFile *file);

/* Loads an engine without initializing it. If it is unfit, reports why and returns NULL. */
const Engine *library_open(const EngineFile *file, int error_level);

#endif
