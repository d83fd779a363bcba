#include "postgres.h"

#include <float.h>

#include "utils/guc.h"

#include "bridge/settings.h"
#include "kernels/vector.h"
#include "loader/machine.h"
#include "loader/settings.h"
#include "runtime/crew.h"

#define SMALLEST_MEMORY_LIMIT_KB 1024
#define DEFAULT_SHARE_OF_MEMORY 0.25
#define DEFAULT_MIN_COST 2000

Settings settings;

static const struct config_enum_entry modes[] = {
	{"off", MODE_OFF, false},
	{"auto", MODE_AUTO, false},
	{"always", MODE_ALWAYS, false},
	{"require", MODE_REQUIRE, false},
	{0},
};

static const struct config_enum_entry jit_modes[] = {
	{"off", JIT_OFF, false},
	{"auto", JIT_AUTO, false},
	{"always", JIT_ALWAYS, false},
	{0},
};

static const struct config_enum_entry simd_levels[] = {
	{"auto", SIMD_AUTO, false},
	{"avx512", SIMD_AVX512, false},
	{"avx2", SIMD_AVX2, false},
	{"baseline", SIMD_BASELINE, false},
	{0},
};

static void
define_choice(const char *name, const char *description, int *value, int initial,
			  const struct config_enum_entry *choices)
{
	DefineCustomEnumVariable(name, description, NULL, value, initial, choices, PGC_USERSET,
							 GUC_EXPLAIN, NULL, NULL, NULL);
}

static void
define_switch(const char *name, const char *description, bool *value, bool initial)
{
	DefineCustomBoolVariable(name, description, NULL, value, initial, PGC_USERSET,
							 GUC_EXPLAIN | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

void
define_settings(void)
{
	double memory_kb = machine_memory_bytes() * DEFAULT_SHARE_OF_MEMORY / 1024;
	int cores = machine_cores();

	define_choice("laser.mode", "Chooses which queries run on laser's engine.", &settings.mode,
				  MODE_AUTO, modes);
	define_choice("laser.jit", "Chooses which pipelines are compiled to machine code.",
				  &settings.jit, JIT_AUTO, jit_modes);
	define_choice("laser.simd", "Sets the widest instruction set that laser may use.",
				  &settings.simd, SIMD_AUTO, simd_levels);
	DefineCustomIntVariable("laser.threads", "Sets the number of threads per query.", NULL,
							&settings.threads, Min(cores, MAX_LANES), 1, MAX_LANES, PGC_USERSET,
							GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"laser.max_threads",
		"Sets the number of worker threads that all connections may have together.", NULL,
		&settings.max_threads, cores, 0, INT_MAX, PGC_SIGHUP, GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("laser.memory_limit", "Sets the memory that one query may use.", NULL,
							&settings.memory_limit_kb, (int) Min(memory_kb, INT_MAX),
							SMALLEST_MEMORY_LIMIT_KB, INT_MAX, PGC_USERSET,
							GUC_EXPLAIN | GUC_UNIT_KB, NULL, NULL, NULL);
	DefineCustomRealVariable("laser.min_cost", "Sets the plan cost from which laser takes a query.",
							 NULL, &settings.min_cost, DEFAULT_MIN_COST, 0, DBL_MAX, PGC_USERSET,
							 GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("laser.batch_rows", "Sets the number of rows in a batch.", NULL,
							&settings.batch_rows, BATCH_CAPACITY, 1, BATCH_CAPACITY, PGC_USERSET,
							GUC_EXPLAIN, NULL, NULL, NULL);
	define_switch("laser.colliding_hashes", "Makes most keys of hash tables collide.",
				  &settings.colliding_hashes, false);
	define_switch("laser.fusion_scan", "Lets scans test their conditions before they decode.",
				  &settings.fusion_scan, true);
	define_switch("laser.runtime_filters",
				  "Lets joins and top-N sorts filter the scans below them.",
				  &settings.runtime_filters, true);
	MarkGUCPrefixReserved("laser");
}
