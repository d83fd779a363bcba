/*
 * LIKE. A pattern is the segments between its percent signs. The first and the last are anchored;
 * each of the others is matched at its leftmost place, which never needs to be taken back.
 */
#include "kernels/characters.h"
#include "kernels/functions.h"
#include "runtime/crew.h"

#ifdef SIMD_BUILD_AVX512
#include <immintrin.h>
#endif

/* Stands for an underscore in a segment. Text holds no zero byte. */
#define ANY_CHARACTER '\0'

/* Matching takes up to the product of the two lengths, so past this it looks for a cancel. */
#define LONG_SEGMENT 256

typedef struct Segment
{
	const char *bytes;
	int length;
	bool has_wildcard;
} Segment;

typedef struct Pattern
{
	Segment *segments;
	int count; /* one more than there are percent signs */
	bool multibyte;
} Pattern;

static Pattern
parse_pattern(const ByteString *text, bool multibyte, Arena *arena)
{
	const char *source = string_bytes(text);
	int signs = 0;

	for (uint32_t i = 0; i < text->length; i++)
		signs += source[i] == '%';

	Pattern pattern = {arena_new(arena, Segment, signs + 1), 1, multibyte};
	char *bytes = arena_alloc(arena, text->length);
	Segment *segment = pattern.segments;

	segment->bytes = bytes;
	for (uint32_t i = 0; i < text->length; i++)
		if (source[i] == '%')
		{
			segment = &pattern.segments[pattern.count++];
			segment->bytes = bytes;
		}
		else
		{
			segment->has_wildcard |= source[i] == '_';
			segment->length++;
			*bytes++ = source[i] == '_' ? ANY_CHARACTER : source[i += source[i] == '\\'];
		}
	return pattern;
}

/* The end of a match that starts at `at`, or NULL. */
ALWAYS_INLINE const char *
match_here(const Segment *segment, const char *at, const char *end, bool multibyte)
{
	if (segment->length > LONG_SEGMENT)
		crew_checkpoint();
	for (int i = 0; i < segment->length; i++)
		if (at == end)
			return NULL;
		else if (segment->bytes[i] == ANY_CHARACTER)
			at = skip_characters(at, end, 1, multibyte);
		else if (*at++ != segment->bytes[i])
			return NULL;
	return at;
}

#ifdef SIMD_BUILD_AVX512

#define WINDOW 64
#define BITS_PER_PLACE 1

/* The first `places` of a window at which the segment's first and last bytes both are. */
ALWAYS_INLINE uint64_t
find_candidates(const Segment *segment, const char *at, int64_t places, const char *start)
{
	__mmask64 wanted = _bzhi_u64(UINT64_MAX, places < WINDOW ? places : WINDOW);
	__m512i firsts = _mm512_maskz_loadu_epi8(wanted, at);
	__m512i lasts = _mm512_maskz_loadu_epi8(wanted, at + segment->length - 1);

	return _mm512_cmpeq_epi8_mask(firsts, _mm512_set1_epi8(segment->bytes[0])) &
		   _mm512_cmpeq_epi8_mask(lasts, _mm512_set1_epi8(segment->bytes[segment->length - 1]));
}

#else

#define WINDOW 16
#define BITS_PER_PLACE 4

typedef char Window __attribute__((vector_size(WINDOW), aligned(1)));
typedef uint16_t Pairs __attribute__((vector_size(WINDOW)));
typedef uint8_t Nibbles __attribute__((vector_size(WINDOW / 2)));

/* The same. A last window that is not full is moved back, as far as `start` allows. */
ALWAYS_INLINE uint64_t
find_candidates(const Segment *segment, const char *at, int64_t places, const char *start)
{
	int last = segment->length - 1;
	int back = places < WINDOW ? WINDOW - (int) places : 0;
	uint64_t candidates = 0;

	if (at - start < back)
	{
		for (int i = 0; i < places; i++)
			candidates |= (uint64_t) (at[i] == segment->bytes[0]) << BITS_PER_PLACE * i;
		return candidates;
	}

	Window found = (*(const Window *) (at - back) == segment->bytes[0]) &
				   (*(const Window *) (at - back + last) == segment->bytes[last]);

	candidates = (uint64_t) __builtin_convertvector((Pairs) found >> 4, Nibbles);
	return (candidates & UINT64_C(0x1111111111111111)) >> BITS_PER_PLACE * back;
}

#endif

/* The end of the leftmost match from `at` on, or NULL. The text begins at `start`. */
ALWAYS_INLINE const char *
match_leftmost(const Segment *segment, const char *start, const char *at, const char *end,
			   bool multibyte)
{
	const char *after;

	if (segment->has_wildcard || segment->length == 0)
	{
		while ((after = match_here(segment, at, end, multibyte)) == NULL && at < end)
			at = skip_characters(at, end, 1, multibyte);
		return after;
	}
	for (int64_t places = end - at - segment->length + 1; places > 0; places -= WINDOW)
	{
		const char *window = end - segment->length + 1 - places;

		for (uint64_t left = find_candidates(segment, window, places, start); left != 0;
			 left &= left - 1)
			if ((after = match_here(segment, window + __builtin_ctzll(left) / BITS_PER_PLACE, end,
									false)) != NULL)
				return after;
	}
	return NULL;
}

ALWAYS_INLINE bool
matches_at_end(const Segment *segment, const char *at, const char *end, bool multibyte)
{
	for (int i = segment->length - 1; i >= 0; i--)
		if (end == at)
			return false;
		else if (segment->bytes[i] != ANY_CHARACTER)
		{
			if (*--end != segment->bytes[i])
				return false;
		}
		else
			for (end--; multibyte && end > at && continues_character(*end);)
				end--;
	return true;
}

ALWAYS_INLINE bool
matches(Pattern pattern, const ByteString *text)
{
	const char *start = string_bytes(text);
	const char *end = start + text->length;
	const char *at = match_here(&pattern.segments[0], start, end, pattern.multibyte);

	if (pattern.count == 1)
		return at == end;
	for (int i = 1; i < pattern.count - 1 && at != NULL; i++)
		at = match_leftmost(&pattern.segments[i], start, at, end, pattern.multibyte);
	return at != NULL &&
		   matches_at_end(&pattern.segments[pattern.count - 1], at, end, pattern.multibyte);
}

static void
like(KernelCall *call)
{
	const KernelCall fixed = *call;
	int64_t *result = call->result;
	const ByteString *parsed = NULL;
	Pattern pattern = {0};

	for_each_row (row, &fixed)
	{
		const ByteString *source = string_at(&fixed, 1, row);

		if (source != parsed)
		{
			if (!like_pattern_is_valid(source))
			{
				kernel_defer(call, row);
				continue;
			}
			pattern = parse_pattern(source, fixed.option & TEXT_MULTIBYTE, fixed.arena);
			parsed = source;
		}
		result[row] = matches(pattern, string_at(&fixed, 0, row));
	}
}

const Kernel SIMD_NAME(like_kernel) = like;
