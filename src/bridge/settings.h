/* The current values of the laser.* settings. docs/settings.md describes them. */
#ifndef LASER_BRIDGE_SETTINGS_H
#define LASER_BRIDGE_SETTINGS_H

#include "kernels/simd.h"

typedef enum LaserMode
{
	MODE_OFF,
	MODE_AUTO,
	MODE_ALWAYS,
	MODE_REQUIRE
} LaserMode;

typedef enum JitMode
{
	JIT_OFF,
	JIT_AUTO,
	JIT_ALWAYS
} JitMode;

LaserMode setting_mode(void);
JitMode setting_jit(void);
SimdLevel setting_simd(void);      /* with "auto" resolved */
int setting_threads(void);         /* 1 to MAX_LANES */
size_t setting_memory_limit(void); /* in bytes */
double setting_min_cost(void);
int setting_batch_rows(void); /* 1 to BATCH_CAPACITY */
bool setting_colliding_hashes(void);
bool setting_fusion_scan(void);
bool setting_runtime_filters(void);

#endif
