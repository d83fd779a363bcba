/* The passes over words that choose and prepare their packing. */
#include "codec/kernels.h"

ALWAYS_INLINE void
survey_block(const int64_t *words, uint32_t count, WordSurvey *survey, int64_t *minimum)
{
	int64_t least = INT64_MAX;
	int64_t greatest = INT64_MIN;

	for (uint32_t i = 0; i < count; i++)
	{
		least = words[i] < least ? words[i] : least;
		greatest = words[i] > greatest ? words[i] : greatest;
	}
	*minimum = least;
	survey->least = least < survey->least ? least : survey->least;
	survey->greatest = greatest > survey->greatest ? greatest : survey->greatest;
	survey->widest_block = greater(survey->widest_block, (uint64_t) greatest - least);
}

static WordSurvey
survey_words(const int64_t *words, uint32_t count, int64_t *block_minima)
{
	if (count == 0)
		return (WordSurvey){0};

	WordSurvey survey = {.least = words[0], .greatest = words[0]};
	uint64_t change_count = 0;
	uint32_t first = 0;

	for (; first + BLOCK_ROWS <= count; first += BLOCK_ROWS)
		survey_block(words + first, BLOCK_ROWS, &survey, block_minima++);
	if (first < count)
		survey_block(words + first, count - first, &survey, block_minima);
	for (size_t i = 1; i < count; i++)
		change_count += words[i] != words[i - 1];
	survey.run_count = change_count + 1;
	return survey;
}

static uint32_t
skip_multiples(const int64_t *words, uint32_t count, uint64_t base, Divisor stride)
{
	size_t first = 0;

	for (; first + BLOCK_ROWS <= count; first += BLOCK_ROWS)
	{
		uint64_t distances = 0;
		uint64_t largest = 0;

		for (size_t i = 0; i < BLOCK_ROWS; i++)
		{
			uint64_t distance = words[first + i] - base;

			distances |= distance;
			largest = greater(largest, (distance >> stride.shift) * stride.inverse);
		}
		if (largest > stride.largest_quotient ||
			(distances & ((UINT64_C(1) << stride.shift) - 1)) != 0)
			break;
	}
	return first;
}

static void
count_steps(const int64_t *restrict words, size_t count, uint64_t base, Divisor stride,
			uint64_t steps[BLOCK_ROWS])
{
	if (count < BLOCK_ROWS)
		memset(steps, 0, BLOCK_ROWS * sizeof(*steps));
	for (size_t i = 0; i < lesser(count, BLOCK_ROWS); i++)
		steps[i] = ((words[i] - base) >> stride.shift) * stride.inverse;
}

const SurveyKernels SIMD_NAME(survey_kernels) = {survey_words, skip_multiples, count_steps};
