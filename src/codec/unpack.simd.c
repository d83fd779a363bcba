/* From packed words to arrays. */
#include "codec/kernels.h"
#include "codec/lanes.h"
#include "codec/scaled_float.h"

/* Calls `body` with a constant in place of its last argument, `size`. */
#define WITH_CONSTANT_SIZE(size, body, ...)                                                        \
	((size) == 8   ? body(__VA_ARGS__, 8)                                                          \
	 : (size) == 2 ? body(__VA_ARGS__, 2)                                                          \
	 : (size) == 4 ? body(__VA_ARGS__, 4)                                                          \
				   : body(__VA_ARGS__, 1))

/* Stores a word's low bytes, which come first on every supported machine. */
ALWAYS_INLINE void
store_word(char *output, size_t position, uint64_t word, int size)
{
	memcpy(output + position * size, &word, size);
}

ALWAYS_INLINE void
unpack_singly(Packed packed, size_t first, size_t count, char *output, int size)
{
	for (size_t done = 0; done < count;)
	{
		size_t block = (first + done) / BLOCK_ROWS;
		size_t end = lesser(count, (block + 1) * BLOCK_ROWS - first);
		uint64_t base = packed.base + packed.stride * packed_frame(&packed, block);

		for (; done < end; done++)
			store_word(output, done,
					   base + packed.stride * bit_array_get(packed.residuals, first + done), size);
	}
}

ALWAYS_INLINE void
gather_singly(Packed packed, const uint16_t *indexes, int count, char *output, bool framed,
			  int size)
{
	for (int i = 0; i < count; i++)
	{
		uint64_t steps = bit_array_get(packed.residuals, indexes[i]);

		if (framed)
			steps += packed_frame(&packed, indexes[i] / BLOCK_ROWS);
		store_word(output, i, packed.base + packed.stride * steps, size);
	}
}

#ifdef LANE_COUNT

/* A number this wide lies within four bytes. */
#define MAX_GATHERED_WIDTH 25

/* Whether steps fit a lane, and a register of consecutive numbers a window at any bit. */
static bool
suits_lanes(const Packed *packed)
{
	return packed->residuals.width < 32 && packed->frames.width < 32;
}

ALWAYS_INLINE void
store_lanes(const Packed *packed, Lanes steps, char *output, int size)
{
	if (size == 8)
	{
		for (int half = 0; half < 2; half++)
		{
			WideLanes words = lanes_multiply_wide(steps, half, packed->stride) + packed->base;

			if (packed->stride > UINT32_MAX)
				words += lanes_multiply_wide(steps, half, packed->stride >> 32) << 32;
			memcpy(output + half * sizeof(words), &words, sizeof(words));
		}
		return;
	}

	Lanes words = steps * (uint32_t) packed->stride + (uint32_t) packed->base;

	if (size == 4)
		memcpy(output, &words, sizeof(words));
	else
		lanes_store_narrow(words, size, output);
}

/* The frames of a register of ascending indexes that lie in one block or in two adjacent ones. */
ALWAYS_INLINE Lanes
frames_of(const Packed *packed, Lanes indexes, uint32_t first)
{
	uint32_t block = first / BLOCK_ROWS;
	uint32_t frame = packed_frame(packed, block);
	uint32_t rise = packed_frame(packed, block + 1) - frame;

	return frame + (rise & (block - indexes / BLOCK_ROWS));
}

ALWAYS_INLINE void
unpack_lanes(Packed packed, size_t first, size_t count, char *output, int size)
{
	uint32_t width = packed.residuals.width;
	const uint8_t *window = packed.residuals.bytes + first * width / 8;
	Lanes bits = lanes_counting() * width + (uint32_t) (first * width % 8);

	for (size_t i = 0; i < count; i += LANE_COUNT, window += width * LANE_COUNT / 8)
	{
		Lanes steps = lanes_extract(window, bits, packed.residuals.largest);

		if (packed.frames.width > 0)
			steps += frames_of(&packed, lanes_counting() + (uint32_t) (first + i), first + i);
		store_lanes(&packed, steps, output + i * size, size);
	}
}

/* How far apart the first and the last index of one register may be. */
static uint32_t
window_reach(const Packed *packed)
{
	uint32_t reach = (WINDOW_BITS - 7) / greater(packed->residuals.width, 1) - 1;

	return packed->frames.width > 0 ? lesser(reach, BLOCK_ROWS) : reach;
}

ALWAYS_INLINE Lanes
gather_scattered(BitArray array, Lanes indexes)
{
	Lanes bits = indexes * array.width;

	return lanes_gather(array.bytes, bits / 8) >> bits % 8 & (uint32_t) array.largest;
}

ALWAYS_INLINE void
gather_lanes(Packed packed, const uint16_t *indexes, int count, char *output, bool framed, int size)
{
	uint32_t width = packed.residuals.width;
	uint32_t reach = window_reach(&packed);

	for (; count >= LANE_COUNT; count -= LANE_COUNT)
	{
		uint32_t first = indexes[0];
		Lanes wanted = lanes_load_shorts(indexes);

		if (indexes[LANE_COUNT - 1] - first <= reach)
		{
			uint32_t byte = first * width / 8;
			Lanes steps = lanes_extract(packed.residuals.bytes + byte, wanted * width - byte * 8,
										packed.residuals.largest);

			if (framed)
				steps += frames_of(&packed, wanted, first);
			store_lanes(&packed, steps, output, size);
		}
		else if (width <= MAX_GATHERED_WIDTH && packed.frames.width <= MAX_GATHERED_WIDTH)
		{
			Lanes steps = gather_scattered(packed.residuals, wanted);

			if (framed)
				steps += gather_scattered(packed.frames, wanted / BLOCK_ROWS);
			store_lanes(&packed, steps, output, size);
		}
		else
			gather_singly(packed, indexes, LANE_COUNT, output, framed, size);
		indexes += LANE_COUNT;
		output += (size_t) LANE_COUNT * size;
	}
	gather_singly(packed, indexes, count, output, framed, size);
}

#endif

static void
unpack(const Packed *packed, size_t first, size_t count, int size, void *output)
{
#ifdef LANE_COUNT
	if (suits_lanes(packed))
	{
		WITH_CONSTANT_SIZE(size, unpack_lanes, *packed, first, count, output);
		return;
	}
#endif
	WITH_CONSTANT_SIZE(size, unpack_singly, *packed, first, count, output);
}

ALWAYS_INLINE void
gather_sized(const Packed *packed, const uint16_t *indexes, int count, void *output, bool framed,
			 int size)
{
#ifdef LANE_COUNT
	if (suits_lanes(packed))
	{
		gather_lanes(*packed, indexes, count, output, framed, size);
		return;
	}
#endif
	gather_singly(*packed, indexes, count, output, framed, size);
}

static void
gather(const Packed *packed, const uint16_t *indexes, int count, int size, void *output)
{
	if (packed->frames.width > 0)
		WITH_CONSTANT_SIZE(size, gather_sized, packed, indexes, count, output, true);
	else
		WITH_CONSTANT_SIZE(size, gather_sized, packed, indexes, count, output, false);
}

static void
rank(const uint64_t *marks, const uint16_t *block_ranks, const uint16_t *rows, int count,
	 uint16_t *ranks)
{
	for (int i = 0; i < count; i++)
	{
		uint32_t block = rows[i] / BLOCK_ROWS;

		ranks[i] = block_ranks[block] + __builtin_popcountll(marks[block] << (~rows[i] & 63));
	}
}

static void
gather_spans(BitArray codes, const uint32_t *starts, const uint16_t *rows, int count,
			 uint16_t *output)
{
	for (int i = 0; i < count; i++)
	{
		size_t first = starts[rows[i]];
		size_t length = starts[rows[i] + 1] - first;

#ifdef LANE_COUNT
		unpack_lanes((Packed){.stride = 1, .residuals = codes}, first, length, (char *) output,
					 sizeof(*output));
#else
		for (size_t j = 0; j < length; j++)
			output[j] = bit_array_get(codes, first + j);
#endif
		output += length;
	}
}

static uint16_t
largest_code(const uint16_t *codes, size_t count)
{
	uint16_t largest = 0;

	for (size_t i = 0; i < count; i++)
		largest = codes[i] > largest ? codes[i] : largest;
	return largest;
}

static void
unscale(int64_t *words, int count, double scale, bool single)
{
	for (int i = 0; i < count; i++)
		words[i] = float_unscale(words[i], scale, single);
}

const UnpackKernels SIMD_NAME(unpack_kernels) = {
	unpack, gather, rank, gather_spans, largest_code, unscale,
};
