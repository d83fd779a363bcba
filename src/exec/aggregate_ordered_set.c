/* Percentiles and the mode, from a group's sorted values. */
#include <math.h>

#include "exec/aggregate_list.h"
#include "exec/sort_entries.h"
#include "kernels/hash.h"

/* Writes the result for `count` values, at least one. Those that it reads are in the call's order.
 */
typedef void (*Pick)(const AggregateCall *call, const SortEntry *sorted, uint64_t count,
					 void *result);

typedef struct Picking
{
	const Finishing *finishing;
	Pick pick;
	bool is_percentile; /* it reads only the values next to its fraction */
} Picking;

/* Below this, sorting a range is as quick as narrowing it further. */
#define FEWEST_TO_NARROW 64

static int
compare_values(const void *context, const void *a, const void *b)
{
	const AggregateCall *call = context;

	return call->ordering->compare(call->ordering, call->descending ? b : a,
								   call->descending ? a : b);
}

/*
 * Lists the group's values. Returns whether their words order them; if not, the words are all
 * zero.
 */
static bool
list_entries(const AggregateCall *call, const char *states, SortEntry *entries)
{
	OrderingMethod method = call->ordering->method;
	bool has_words = method == ORDER_INT || method == ORDER_FLOAT || method == ORDER_DECIMAL;
	size_t width = value_width(call->main->arguments[0].kind);
	uint64_t count = 0;

	for (const ListPiece *piece = NULL; (piece = list_next_piece(call->main, states, piece));)
		for (int i = 0; i < piece->count; i++)
		{
			const int64_t *value = (const int64_t *) ((const char *) piece->values + i * width);
			uint64_t word = method == ORDER_FLOAT ? float_sort_word(*(const double *) value)
												  : (uint64_t) (*value ^ INT64_MIN);

			entries[count++] = (SortEntry){call->descending ? ~word : word, (void *) value};
			if (method == ORDER_DECIMAL)
				has_words &= !decimal_is_boxed(*value) &&
							 decimal_tag(*value) == decimal_tag(*(const Decimal *) entries->item);
		}
	for (uint64_t i = 0; !has_words && i < count; i++)
		entries[i].word = 0;
	return has_words;
}

/* Moves the entries whose word is below `bound`, or at most it, to the front, and counts them. */
static uint64_t
split_at(SortEntry *entries, uint64_t count, uint64_t bound, bool or_equal)
{
	uint64_t front = 0;

	for (uint64_t i = 0; i < count; i++)
	{
		SortEntry entry = entries[i];

		entries[i] = entries[front];
		entries[front] = entry;
		front += or_equal ? entry.word <= bound : entry.word < bound;
		if (i % (1 << 16) == 0)
			crew_checkpoint();
	}
	return front;
}

/*
 * Splits the range again and again, so that only a small one around `place` has to be sorted to
 * bring that entry and its neighbours into their places. It stops where a split does not help.
 */
static void
narrow_range(SortEntry **range, uint64_t *count, const SortEntry *place)
{
	for (int splits = 0, idle_splits = 0; idle_splits < 3 && *count > FEWEST_TO_NARROW; splits++)
	{
		uint64_t pivot = (*range)[hash_word(splits, *count) % *count].word;
		uint64_t front = split_at(*range, *count, pivot, splits % 2);

		if (front == 0 || front == *count)
			idle_splits++;
		else if (place + 1 < *range + front)
			*count = front;
		else if (place > *range + front)
		{
			*range += front;
			*count -= front;
		}
		else
			idle_splits++;
	}
}

static void
pick_results(void *argument)
{
	const Picking *picking = argument;
	const Finishing *finishing = picking->finishing;
	const AggregateCall *call = finishing->call;
	Arena *scratch = &finishing->lane->scratch;

	for (int i = 0; i < finishing->count; i++)
	{
		const char *states = finishing->states[i];
		uint64_t count = 0;

		for (const ListPiece *piece = NULL; (piece = list_next_piece(call->main, states, piece));)
			count += piece->count;
		finishing->nulls[i] = count == 0;
		if (count == 0)
			continue;

		SortEntry *entries = arena_alloc(scratch, count * sizeof(SortEntry));
		bool has_words = list_entries(call, states, entries);

		SortEntry *range = entries;
		uint64_t range_count = count;

		if (has_words && picking->is_percentile)
			narrow_range(&range, &range_count,
						 entries + (uint64_t) (call->fraction * (double) (count - 1)));
		sort_entries(range, range_count, (TieBreak){has_words ? NULL : compare_values, call}, 1,
					 scratch->pool);
		picking->pick(call, entries, count,
					  (char *) finishing->values + i * value_width(call->kind));
		arena_reset(scratch);
		crew_checkpoint();
	}
}

static void
finish_sorted(const Finishing *finishing, Pick pick, bool is_percentile)
{
	Picking picking = {finishing, pick, is_percentile};

	if (finishing->call->ordering->needs_backend)
		on_backend(pick_results, &picking);
	else
		pick_results(&picking);
}

static void
pick_discrete(const AggregateCall *call, const SortEntry *sorted, uint64_t count, void *result)
{
	uint64_t rank = (uint64_t) ceil(call->fraction * (double) count);

	memcpy(result, sorted[rank > 0 ? rank - 1 : 0].item, value_width(call->kind));
}

static void
pick_continuous(const AggregateCall *call, const SortEntry *sorted, uint64_t count, void *result)
{
	double place = call->fraction * (double) (count - 1);
	uint64_t before = (uint64_t) place;
	double low = *(const double *) sorted[before].item;
	double high = *(const double *) sorted[(uint64_t) ceil(place)].item;

	*(double *) result =
		place == (double) before ? low : low + (place - (double) before) * (high - low);
}

/* Of several values that are as frequent, the first. */
static void
pick_mode(const AggregateCall *call, const SortEntry *sorted, uint64_t count, void *result)
{
	uint64_t most = 0;

	for (uint64_t first = 0, end; first < count; first = end)
	{
		for (end = first + 1; end < count && sorted[end].word == sorted[first].word; end++)
			if (compare_values(call, sorted[end].item, sorted[first].item) != 0)
				break;
		if (end - first > most)
		{
			most = end - first;
			memcpy(result, sorted[first].item, value_width(call->kind));
		}
	}
}

void
finish_percentile_discrete(const Finishing *finishing)
{
	finish_sorted(finishing, pick_discrete, true);
}

void
finish_percentile_continuous(const Finishing *finishing)
{
	finish_sorted(finishing, pick_continuous, true);
}

void
finish_mode(const Finishing *finishing)
{
	finish_sorted(finishing, pick_mode, false);
}
