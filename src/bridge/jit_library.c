#include "postgres.h"

#include <dlfcn.h>

#include "bridge/engine.h"
#include "bridge/jit_library.h"

const LoopCompiler *
jit_library_load(void)
{
	void *library = dlopen(engine_jit_path, RTLD_NOW | RTLD_LOCAL);

	return library != NULL ? dlsym(library, "laser_loop_compiler") : NULL;
}
