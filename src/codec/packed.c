#include "codec/packed.h"

#include "codec/kernels.h"

/* Frames cost a little time at each read, so they must save this many bits a row. */
#define MIN_FRAME_SAVING 3

/* They also take a whole block of their own. */
#define MIN_FRAME_BLOCKS 16

static uint64_t
greatest_common_divisor(uint64_t a, uint64_t b)
{
	while (b != 0)
	{
		uint64_t remainder = a % b;

		a = b;
		b = remainder;
	}
	return a;
}

static Divisor
divisor_make(uint64_t value)
{
	int shift = __builtin_ctzll(value);
	uint64_t odd = value >> shift;
	uint64_t inverse = odd;

	/* Newton's iteration doubles the number of correct bits, of which there are three at first. */
	for (int i = 0; i < 5; i++)
		inverse *= 2 - odd * inverse;
	return (Divisor){inverse, UINT64_MAX / value, shift};
}

/* The greatest divisor of every word's distance from the least. `range` is one such distance. */
static uint64_t
common_stride(const int64_t *words, uint32_t count, int64_t least, uint64_t range)
{
	uint64_t stride = greater(range, 1);

	for (uint32_t first = 0; first < count && stride > 1; first += BLOCK_ROWS)
	{
		first += SIMD_PICK(survey_kernels)
					 ->skip_multiples(words + first, count - first, least, divisor_make(stride));
		for (uint32_t i = first; i < lesser(first + BLOCK_ROWS, count); i++)
			stride = greatest_common_divisor((uint64_t) words[i] - least, stride);
	}
	return stride;
}

PackedPlan
packed_plan(const int64_t *words, uint32_t count, Arena *arena)
{
	size_t block_count = divide_up(count, BLOCK_ROWS);
	int64_t *minima = arena_array(arena, int64_t, block_count);
	WordSurvey survey = SIMD_PICK(survey_kernels)->survey(words, count, minima);
	uint64_t range = (uint64_t) survey.greatest - survey.least;
	uint64_t stride = common_stride(words, count, survey.least, range);
	uint32_t width = bit_width(range / stride);
	uint32_t block_width = bit_width(survey.widest_block / stride);
	PackedLayout layout = {.base = survey.least, .stride = stride, .count = count, .width = width};

	if (block_width + MIN_FRAME_SAVING <= width && block_count >= MIN_FRAME_BLOCKS)
	{
		layout.frame_width = width;
		layout.width = block_width;
	}
	return (PackedPlan){layout, words, minima, survey.run_count,
						bit_array_size(count, layout.width) +
							bit_array_size(block_count, layout.frame_width)};
}

/* Writes each word's steps from `base`, or with `block_bases` from its block's. */
static uint32_t
write_steps(const PackedLayout *layout, const int64_t *words, size_t count,
			const int64_t *block_bases, uint32_t width, ChunkWriter *writer)
{
	size_t size = bit_array_size(count, width);
	uint64_t *packed = arena_alloc(writer->arena, size);
	Divisor stride = divisor_make(layout->stride);

	for (size_t block = 0; width > 0 && block * BLOCK_ROWS < count; block++)
	{
		uint64_t steps[BLOCK_ROWS];

		SIMD_PICK(survey_kernels)
			->count_steps(words + block * BLOCK_ROWS, count - block * BLOCK_ROWS,
						  block_bases != NULL ? block_bases[block] : layout->base, stride, steps);
		bit_array_pack_block(steps, width, packed + block * width);
	}
	return writer_add(writer, packed, size);
}

PackedLayout
packed_write(const PackedPlan *plan, ChunkWriter *writer)
{
	PackedLayout layout = plan->layout;

	layout.frames = write_steps(&layout, plan->block_minima, divide_up(layout.count, BLOCK_ROWS),
								NULL, layout.frame_width, writer);
	layout.residuals =
		write_steps(&layout, plan->words, layout.count,
					layout.frame_width > 0 ? plan->block_minima : NULL, layout.width, writer);
	return layout;
}

Packed
packed_open(const PackedLayout *layout, const ChunkImage *image)
{
	size_t block_count = divide_up(layout->count, BLOCK_ROWS);

	require_intact(layout->stride > 0);
	return (Packed){layout->base, layout->stride, layout->count,
					bit_array_open(image, layout->residuals, layout->count, layout->width),
					bit_array_open(image, layout->frames, block_count, layout->frame_width)};
}

int64_t
packed_fetch(const PackedLayout *layout, const ChunkSource *source, uint32_t index)
{
	uint64_t steps =
		bit_array_fetch(source, layout->frames, layout->frame_width, index / BLOCK_ROWS) +
		bit_array_fetch(source, layout->residuals, layout->width, index);

	return (int64_t) (layout->base + layout->stride * steps);
}

void
packed_fetch_many(const PackedLayout *layout, const ChunkSource *source, uint32_t first,
				  uint32_t count, int64_t *words)
{
	BitArray residuals =
		bit_array_fetch_many(source, layout->residuals, layout->width, first, count);
	uint64_t frame = 0;

	for (uint32_t i = 0; i < count; i++)
	{
		if (i % BLOCK_ROWS == 0)
			frame = bit_array_fetch(source, layout->frames, layout->frame_width,
									(first + i) / BLOCK_ROWS);
		words[i] =
			(int64_t) (layout->base + layout->stride * (frame + bit_array_get(residuals, i)));
	}
}

void
packed_match(const Packed *packed, const WordSet *set, uint64_t *mask)
{
	int64_t base = (int64_t) packed->base;
	uint64_t below = set->low > base ? set->low - packed->base : 0;
	StepSet steps = {
		.first = below / packed->stride + (below % packed->stride != 0),
		.last = (set->high - packed->base) / packed->stride,
		.bits = set->bits,
		.base_bit = packed->base - set->low,
		.last_bit = (uint64_t) set->high - set->low,
	};
	bool has_all = set->bits == NULL && steps.first == 0 && packed->frames.width == 0 &&
				   steps.last >= packed->residuals.largest;

	if (set->high < set->low || set->high < base || steps.last < steps.first)
		memset(mask, 0, divide_up(packed->count, BLOCK_ROWS) * sizeof(*mask));
	else if (!has_all)
		SIMD_PICK(match_kernels)->match(packed, &steps, mask);
}
