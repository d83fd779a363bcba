#include "exec/dense_ranks.h"

#include "runtime/crew.h"
#include "runtime/prefault.h"

#define WORDS_PER_LANE 32768

typedef struct Ranking
{
	DenseSet *set;
	int64_t word_count;
	int lanes;
	uint32_t counts[MAX_LANES]; /* of each lane's slice */
} Ranking;

static int
first_word(const Ranking *ranking, int lane)
{
	return (int) (ranking->word_count * lane / ranking->lanes);
}

static uint32_t
count_before(const Ranking *ranking, int lane)
{
	uint32_t count = 0;

	while (lane-- > 0)
		count += ranking->counts[lane];
	return count;
}

static void
count_slice(void *argument, int lane)
{
	Ranking *ranking = argument;
	int first = first_word(ranking, lane);

	ranking->counts[lane] =
		selection()->count_bits(ranking->set->bits + first, first_word(ranking, lane + 1) - first);
}

static void
rank_slice(void *argument, int lane)
{
	const Ranking *ranking = argument;
	int first = first_word(ranking, lane);

	selection()->rank_bits(ranking->set->bits + first, first_word(ranking, lane + 1) - first,
						   count_before(ranking, lane), ranking->set->ranks + first);
}

uint32_t
dense_set_rank(DenseSet *set, int lanes, Arena *arena)
{
	Ranking ranking = {.set = set, .word_count = (int64_t) (set->span / 64 + 1)};
	int useful = (int) (ranking.word_count / WORDS_PER_LANE + 1);

	ranking.lanes = useful < lanes ? useful : lanes;
	set->ranks = arena_alloc(arena, ranking.word_count * sizeof(uint32_t));
	prefault(set->ranks, ranking.word_count * sizeof(uint32_t), ranking.lanes);
	crew_run(ranking.lanes, count_slice, &ranking);
	crew_run(ranking.lanes, rank_slice, &ranking);
	return count_before(&ranking, ranking.lanes);
}
