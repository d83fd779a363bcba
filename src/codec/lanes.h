/*
 * Registers of 32-bit lanes, for *.simd.c files. The baseline has none: LANE_COUNT is not defined.
 *
 * Packed numbers reach their lanes from a window of WINDOW_BITS consecutive bits. Each lane picks
 * the two 32-bit words that its number may touch, and shifts them together.
 */
#ifndef LASER_CODEC_LANES_H
#define LASER_CODEC_LANES_H

#include "codec/bit_array.h"

#if defined(SIMD_BUILD_AVX512)
#include <immintrin.h>

#define LANE_COUNT 16
#define WINDOW_BITS 1024

typedef uint32_t Lanes __attribute__((vector_size(64)));

ALWAYS_INLINE Lanes
lanes_load_shorts(const uint16_t *shorts)
{
	return (Lanes) _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *) shorts));
}

/* The 32-bit words of `window` at `indexes`, which wrap around. */
ALWAYS_INLINE Lanes
lanes_pick(const void *window, Lanes indexes)
{
	return (Lanes) _mm512_permutex2var_epi32(_mm512_loadu_si512(window), (__m512i) indexes,
											 _mm512_loadu_si512((const char *) window + 64));
}

/* Unlike C's operator, gives zero for a distance of 32. */
ALWAYS_INLINE Lanes
lanes_shift_left(Lanes lanes, Lanes distances)
{
	return (Lanes) _mm512_sllv_epi32((__m512i) lanes, (__m512i) distances);
}

/* One bit per lane. */
ALWAYS_INLINE uint64_t
lanes_at_most(Lanes lanes, Lanes limits)
{
	return _mm512_cmple_epu32_mask((__m512i) lanes, (__m512i) limits);
}

ALWAYS_INLINE uint64_t
lanes_odd(Lanes lanes)
{
	return _mm512_test_epi32_mask((__m512i) lanes, _mm512_set1_epi32(1));
}

ALWAYS_INLINE Lanes
lanes_min(Lanes a, Lanes b)
{
	return (Lanes) _mm512_min_epu32((__m512i) a, (__m512i) b);
}

/* The four bytes at each of `offsets`, which are below 2^31. */
ALWAYS_INLINE Lanes
lanes_gather(const void *bytes, Lanes offsets)
{
	return (Lanes) _mm512_i32gather_epi32((__m512i) offsets, bytes, 1);
}

typedef uint64_t WideLanes __attribute__((vector_size(64)));

/* The full products of one half of the lanes. */
ALWAYS_INLINE WideLanes
lanes_multiply_wide(Lanes lanes, bool upper_half, uint32_t factor)
{
	__m256i half = upper_half ? _mm512_extracti64x4_epi64((__m512i) lanes, 1)
							  : _mm512_castsi512_si256((__m512i) lanes);

	return (WideLanes) _mm512_mul_epu32(_mm512_cvtepu32_epi64(half), _mm512_set1_epi64(factor));
}

ALWAYS_INLINE void
lanes_store_narrow(Lanes lanes, int size, void *output)
{
	if (size == 1)
		_mm_storeu_si128(output, _mm512_cvtepi32_epi8((__m512i) lanes));
	else
		_mm256_storeu_si256(output, _mm512_cvtepi32_epi16((__m512i) lanes));
}

#elif defined(SIMD_BUILD_AVX2)
#include <immintrin.h>

#define LANE_COUNT 8
#define WINDOW_BITS 256

typedef uint32_t Lanes __attribute__((vector_size(32)));

ALWAYS_INLINE Lanes
lanes_load_shorts(const uint16_t *shorts)
{
	return (Lanes) _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *) shorts));
}

ALWAYS_INLINE Lanes
lanes_pick(const void *window, Lanes indexes)
{
	return (Lanes) _mm256_permutevar8x32_epi32(_mm256_loadu_si256(window), (__m256i) indexes);
}

ALWAYS_INLINE Lanes
lanes_shift_left(Lanes lanes, Lanes distances)
{
	return (Lanes) _mm256_sllv_epi32((__m256i) lanes, (__m256i) distances);
}

ALWAYS_INLINE Lanes
lanes_min(Lanes a, Lanes b)
{
	return (Lanes) _mm256_min_epu32((__m256i) a, (__m256i) b);
}

ALWAYS_INLINE uint64_t
lanes_at_most(Lanes lanes, Lanes limits)
{
	return (uint32_t) _mm256_movemask_ps((__m256) (lanes_min(lanes, limits) == lanes));
}

ALWAYS_INLINE uint64_t
lanes_odd(Lanes lanes)
{
	return (uint32_t) _mm256_movemask_ps((__m256) (lanes << 31));
}

ALWAYS_INLINE Lanes
lanes_gather(const void *bytes, Lanes offsets)
{
	return (Lanes) _mm256_i32gather_epi32(bytes, (__m256i) offsets, 1);
}

typedef uint64_t WideLanes __attribute__((vector_size(32)));

ALWAYS_INLINE WideLanes
lanes_multiply_wide(Lanes lanes, bool upper_half, uint32_t factor)
{
	__m128i half = upper_half ? _mm256_extracti128_si256((__m256i) lanes, 1)
							  : _mm256_castsi256_si128((__m256i) lanes);

	return (WideLanes) _mm256_mul_epu32(_mm256_cvtepu32_epi64(half), _mm256_set1_epi64x(factor));
}

ALWAYS_INLINE void
lanes_store_narrow(Lanes lanes, int size, void *output)
{
	__m256i cut = (__m256i) (lanes & (size == 1 ? 0xFFU : 0xFFFFU));
	__m128i shorts =
		_mm_packus_epi32(_mm256_castsi256_si128(cut), _mm256_extracti128_si256(cut, 1));

	if (size == 1)
		_mm_storeu_si64(output, _mm_packus_epi16(shorts, shorts));
	else
		_mm_storeu_si128(output, shorts);
}
#endif

#ifdef LANE_COUNT

ALWAYS_INLINE Lanes
lanes_of(uint32_t number)
{
	return (Lanes){0} + number;
}

/* 0, 1, 2... */
ALWAYS_INLINE Lanes
lanes_counting(void)
{
	static const uint16_t numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

	return lanes_load_shorts(numbers);
}

/* The numbers, of the width of `largest`, that start at the given bits of `window`. */
ALWAYS_INLINE Lanes
lanes_extract(const uint8_t *window, Lanes bits, uint32_t largest)
{
	Lanes words = bits / 32;
	Lanes shifts = bits % 32;

	return (lanes_pick(window, words) >> shifts |
			lanes_shift_left(lanes_pick(window, words + 1), 32 - shifts)) &
		   largest;
}

#endif
#endif
