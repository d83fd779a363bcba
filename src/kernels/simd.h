/*
 * Run-time choice of instruction set.
 *
 * A file named *.simd.c is compiled once per set. It names what it exports with SIMD_NAME(),
 * usually one table of function pointers; callers declare that with SIMD_DECLARE() and reach the
 * active build with SIMD_PICK().
 */
#ifndef LASER_KERNELS_SIMD_H
#define LASER_KERNELS_SIMD_H

typedef enum SimdLevel
{
	SIMD_BASELINE,
	SIMD_AVX2,
	SIMD_AVX512
} SimdLevel;

/* Changed only while no worker thread runs. Starts at SIMD_BASELINE. */
extern SimdLevel simd_active;

/* The best set that this CPU has. */
SimdLevel simd_supported(void);

const char *simd_level_name(SimdLevel level);

#if defined(SIMD_BUILD_AVX512)
#define SIMD_NAME(name) name##_avx512
#elif defined(SIMD_BUILD_AVX2)
#define SIMD_NAME(name) name##_avx2
#else
#define SIMD_NAME(name) name##_baseline
#endif

#ifdef __x86_64__
#define SIMD_DECLARE(type, name) extern const type name##_baseline, name##_avx2, name##_avx512
#define SIMD_PICK(name)                                                                            \
	(simd_active == SIMD_AVX512 ? &name##_avx512                                                   \
	 : simd_active == SIMD_AVX2 ? &name##_avx2                                                     \
								: &name##_baseline)
#else
#define SIMD_DECLARE(type, name) extern const type name##_baseline
#define SIMD_PICK(name) (&name##_baseline)
#endif

#endif
