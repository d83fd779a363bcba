#include "exec/runtime_filter.h"

#include "kernels/hash.h"
#include "runtime/prefault.h"

/* A bitmap is used while clearing it costs little beside the rows on either side. */
#define BITS_PER_KEY 64
#define BITS_PER_PROBE 16
#define BITS_ANYWAY 65536
#define MAX_BITS ((double) (UINT64_C(1) << 31))

#define BLOOM_KEYS_PER_WORD 4
#define BLOOM_MAX_KEYS (UINT64_C(1) << 24)

/* Looking further into a bitmap for one key costs more than it can save. */
#define OVERLAP_MAX_WORDS 8192

static uint64_t *
new_words(uint64_t count, int lanes, Arena *arena)
{
	uint64_t *words = arena_new(arena, uint64_t, count);

	prefault(words, count * sizeof(uint64_t), lanes);
	return words;
}

void
runtime_filter_start(RuntimeFilter *filter, int64_t min, int64_t max, uint64_t key_count,
					 double probe_rows, int lanes, Arena *arena)
{
	uint64_t span = (uint64_t) max - (uint64_t) min;
	double affordable =
		BITS_ANYWAY + BITS_PER_KEY * (double) key_count + BITS_PER_PROBE * probe_rows;

	*filter = (RuntimeFilter){.low = min, .high = max, .set = {.low = min, .span = span}};
	if ((double) span < affordable && (double) span < MAX_BITS)
		filter->set.bits = new_words(span / 64 + 1, lanes, arena);
	else if (key_count <= BLOOM_MAX_KEYS)
	{
		filter->bloom_shift = __builtin_clzll(key_count / BLOOM_KEYS_PER_WORD | 1);
		filter->bloom = new_words((UINT64_MAX >> filter->bloom_shift) + 1, lanes, arena);
	}
}

void
runtime_filter_start_open(RuntimeFilter *filter, bool passes_nulls)
{
	*filter = (RuntimeFilter){.passes_nulls = passes_nulls, .low = INT64_MIN, .high = INT64_MAX};
}

void
runtime_filter_narrow(RuntimeFilter *filter, int64_t bound, bool is_lower)
{
	_Atomic int64_t *end = is_lower ? &filter->low : &filter->high;
	int64_t known = *end;

	while ((is_lower ? bound > known : bound < known) &&
		   !atomic_compare_exchange_weak(end, &known, bound))
		;
	filter->ready = true;
}

static inline uint64_t
bloom_bits(uint64_t hash)
{
	return UINT64_C(1) << (hash & 63) | UINT64_C(1) << (hash >> 6 & 63) |
		   UINT64_C(1) << (hash >> 12 & 63);
}

static inline void
set_bits(uint64_t *word, uint64_t bits)
{
	if ((__atomic_load_n(word, __ATOMIC_RELAXED) & bits) != bits)
		__atomic_fetch_or(word, bits, __ATOMIC_RELAXED);
}

/* Neighbouring keys often share a word, and then cost one atomic operation together. */
static void
add_to_bitmap(DenseSet *set, const int64_t *keys, int count)
{
	uint64_t word = 0;
	uint64_t bits = 0;

	for (int i = 0; i < count; i++)
	{
		uint64_t offset = (uint64_t) keys[i] - set->low;

		if (offset / 64 != word)
		{
			set_bits(&set->bits[word], bits);
			word = offset / 64;
			bits = 0;
		}
		bits |= UINT64_C(1) << offset % 64;
	}
	set_bits(&set->bits[word], bits);
}

void
runtime_filter_add(RuntimeFilter *filter, const int64_t *keys, int count)
{
	if (filter->set.bits != NULL)
		add_to_bitmap(&filter->set, keys, count);
	else if (filter->bloom != NULL)
		for (int i = 0; i < count; i++)
		{
			uint64_t hash = hash_word(0, keys[i]);

			set_bits(&filter->bloom[hash >> filter->bloom_shift], bloom_bits(hash));
		}
}

bool
runtime_filter_overlaps(const RuntimeFilter *filter, int64_t min, int64_t max)
{
	const DenseSet *set = &filter->set;
	int64_t high = filter->high;

	if (max < filter->low || min > high)
		return false;
	if (set->bits == NULL)
		return true;
	uint64_t first = (min > set->low ? (uint64_t) min - set->low : 0) / 64;
	uint64_t last = (max < high ? (uint64_t) max - set->low : set->span) / 64;

	if (last - first > OVERLAP_MAX_WORDS)
		return true;
	while (first <= last && set->bits[first] == 0)
		first++;
	return first <= last;
}

static inline bool
bloom_has(const RuntimeFilter *filter, int64_t key)
{
	uint64_t hash = hash_word(0, key);
	uint64_t bits = bloom_bits(hash);

	return (filter->bloom[hash >> filter->bloom_shift] & bits) == bits;
}

bool
runtime_filter_passes(const RuntimeFilter *filter, int64_t key)
{
	uint64_t bit = (uint64_t) key - (uint64_t) filter->set.low;

	if (key < filter->low || key > filter->high)
		return false;
	if (filter->set.bits != NULL)
		return filter->set.bits[bit / 64] >> bit % 64 & 1;
	return filter->bloom == NULL || bloom_has(filter, key);
}

int
runtime_filter_rows(const RuntimeFilter *filter, const int64_t *keys, int count, uint16_t *rows)
{
	int64_t low = filter->low;
	int64_t high = filter->high;
	int found = 0;

	if (filter->set.bits != NULL)
		return selection()->member_rows(&filter->set, keys, count, rows);
	for (int row = 0; row < count; row++)
	{
		rows[found] = (uint16_t) row;
		found += filter->bloom != NULL ? bloom_has(filter, keys[row])
									   : keys[row] >= low && keys[row] <= high;
	}
	return found;
}
