/* What the rest of the engine may know of the loader and of its own files. */
#ifndef LASER_BRIDGE_ENGINE_H
#define LASER_BRIDGE_ENGINE_H

#include "loader/interface.h"

extern const Loader *engine_loader;

/* The JIT library that was built with this engine. There is no such file without LLVM. */
extern const char *engine_jit_path;

/* The same for the library that uses Arrow. */
extern const char *engine_lake_path;

#endif
