#include "kernels/simd.h"

SimdLevel simd_active = SIMD_BASELINE;

SimdLevel
simd_supported(void)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
		__builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
		return SIMD_AVX512;
	if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
		return SIMD_AVX2;
#endif
	return SIMD_BASELINE;
}

const char *
simd_level_name(SimdLevel level)
{
	static const char *const names[] = {"baseline", "avx2", "avx512"};

	return names[level];
}
