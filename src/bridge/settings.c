#include "postgres.h"

#include "bridge/engine.h"
#include "bridge/settings.h"

LaserMode
setting_mode(void)
{
	return engine_loader->settings->mode;
}

JitMode
setting_jit(void)
{
	return engine_loader->settings->jit;
}

SimdLevel
setting_simd(void)
{
	int wanted = engine_loader->settings->simd;
	SimdLevel supported = simd_supported();

	return wanted == SIMD_AUTO ? supported : Min((SimdLevel) wanted, supported);
}

int
setting_threads(void)
{
	return engine_loader->settings->threads;
}

size_t
setting_memory_limit(void)
{
	return (size_t) engine_loader->settings->memory_limit_kb * 1024;
}

double
setting_min_cost(void)
{
	return engine_loader->settings->min_cost;
}

int
setting_batch_rows(void)
{
	return engine_loader->settings->batch_rows;
}

bool
setting_colliding_hashes(void)
{
	return engine_loader->settings->colliding_hashes;
}

bool
setting_fusion_scan(void)
{
	return engine_loader->settings->fusion_scan;
}

bool
setting_runtime_filters(void)
{
	return engine_loader->settings->runtime_filters;
}
