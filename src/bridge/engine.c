/* The one table through which the loader reaches this engine. */
#include "postgres.h"

#include "bridge/engine.h"
#include "bridge/routing.h"

const Loader *engine_loader;
const char *engine_jit_path;

static void
init(const Loader *loader, const char *path)
{
	engine_loader = loader;
	engine_jit_path = engine_sibling(path, JIT_SUFFIX);
	routing_init();
}

static const SqlFunction functions[] = {
	{0},
};

__attribute__((visibility("default"))) const Engine laser_engine = {
	.interface = ENGINE_INTERFACE,
	.server_major = PG_MAJORVERSION_NUM,
	.version = LASER_VERSION,
	.init = init,
	.functions = functions,
	.executor_start = routing_executor_start,
	.before_run = routing_before_run,
	.before_end = routing_before_end,
};
