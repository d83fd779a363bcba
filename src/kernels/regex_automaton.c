/* The items become a nondeterministic automaton, and sets of its places become the states. */
#include "kernels/regex_automaton.h"

#include "kernels/characters.h"

#define MOST_PLACES 512
#define NO_PLACE (-1)
#define ASCII_CHARACTERS 128

typedef enum PlaceKind
{
	PLACE_MATCH,
	PLACE_CHARACTER,
	PLACE_START,
	PLACE_END,
	PLACE_FORK
} PlaceKind;

typedef struct Place
{
	PlaceKind kind;
	int next;
	int other; /* of a fork */
	const CharacterSet *set;
} Place;

/* Place 0 is the match. */
typedef struct PlaceSet
{
	uint64_t bits[MOST_PLACES / 64];
} PlaceSet;

typedef struct Construction
{
	AutomatonSpec spec;
	Place places[MOST_PLACES];
	int place_count;
	int entry;

	/* Per character, the first one that no set tells it from. */
	uint8_t models[ASCII_CHARACTERS];

	PlaceSet states[AUTOMATON_MOST_STATES];
	int state_count;
	uint8_t next[AUTOMATON_MOST_STATES][ASCII_CHARACTERS]; /* for the models */
} Construction;

static int
add_place(Construction *it, Place place)
{
	if (it->place_count == MOST_PLACES || place.next == NO_PLACE || place.other == NO_PLACE)
		return NO_PLACE;
	it->places[it->place_count] = place;
	return it->place_count++;
}

/* These return the place at which something is entered, given the one that follows it. */
static int place_items(Construction *it, const RegexNode *item, const RegexNode *stop, int next);

static int
place_once(Construction *it, const RegexNode *node, int next)
{
	if (node->kind != REGEX_GROUP)
		return add_place(it, (Place){node->kind == REGEX_SET     ? PLACE_CHARACTER
									 : node->kind == REGEX_START ? PLACE_START
																 : PLACE_END,
									 next, 0, &node->set});

	int entry = next;

	/* Even an empty branch takes a place, which bounds the work on repeats of repeats. */
	for (const RegexNode *branch = node->child; branch != NULL && entry != NO_PLACE;
		 branch = branch->next)
	{
		int first = place_items(it, branch->child, NULL, next);

		entry =
			add_place(it, (Place){PLACE_FORK, first, branch == node->child ? first : entry, NULL});
	}
	return entry;
}

static int
place_repeats(Construction *it, const RegexNode *node, int next)
{
	int entry = next;

	if (node->most == REGEX_UNBOUNDED)
	{
		entry = add_place(it, (Place){PLACE_FORK, next, next, NULL});
		if (entry == NO_PLACE ||
			(it->places[entry].other = place_once(it, node, entry)) == NO_PLACE)
			return NO_PLACE;
	}
	for (int i = node->least; i < node->most && entry != NO_PLACE; i++)
		entry = add_place(it, (Place){PLACE_FORK, place_once(it, node, entry), next, NULL});
	for (int i = 0; i < node->least && entry != NO_PLACE; i++)
		entry = place_once(it, node, entry);
	return entry;
}

/* The recursion is no deeper than the pattern has nodes. */
static int
place_items(Construction *it, const RegexNode *item, const RegexNode *stop, int next)
{
	if (item == stop)
		return next;
	next = place_items(it, item->next, stop, next);
	return next != NO_PLACE ? place_repeats(it, item, next) : NO_PLACE;
}

static bool
has_place(const PlaceSet *set, int place)
{
	return set->bits[place / 64] >> place % 64 & 1;
}

/* Adds the places that are reached without reading: the match, characters and unpassed ends. */
static void
reach(const Construction *it, int from, bool at_start, bool at_end, PlaceSet *result)
{
	int pending[2 * MOST_PLACES + 1];
	int count = 0;
	PlaceSet seen = {{0}};

	for (pending[count++] = from; count > 0;)
	{
		int number = pending[--count];
		const Place *place = &it->places[number];

		if (has_place(&seen, number))
			continue;
		seen.bits[number / 64] |= UINT64_C(1) << number % 64;
		if (place->kind == PLACE_FORK)
			pending[count++] = place->other;
		if (place->kind == PLACE_FORK || (place->kind == PLACE_START && at_start) ||
			(place->kind == PLACE_END && at_end))
			pending[count++] = place->next;
		else if (place->kind != PLACE_START)
			result->bits[number / 64] |= UINT64_C(1) << number % 64;
	}
}

static void
find_models(Construction *it)
{
	for (int character = 0; character < ASCII_CHARACTERS; character++)
		it->models[character] = 0;
	for (int i = 0; i < it->place_count; i++)
	{
		uint8_t firsts[ASCII_CHARACTERS][2];

		if (it->places[i].kind != PLACE_CHARACTER)
			continue;
		for (int character = ASCII_CHARACTERS - 1; character >= 0; character--)
			firsts[it->models[character]][*it->places[i].set >> character & 1] =
				(uint8_t) character;
		for (int character = 0; character < ASCII_CHARACTERS; character++)
			it->models[character] =
				firsts[it->models[character]][*it->places[i].set >> character & 1];
	}
}

/* The state after a character, which is added if it is new; or -1. */
static int
follow(Construction *it, int state, int character)
{
	PlaceSet after = {{0}};

	if (it->spec.searches && has_place(&it->states[state], 0))
		return state;
	if (it->spec.searches)
		after = it->states[STATE_INSIDE];
	for (int i = 0; i < it->place_count; i++)
		if (has_place(&it->states[state], i) && it->places[i].kind == PLACE_CHARACTER &&
			*it->places[i].set & SET_OF(character))
			reach(it, it->places[i].next, false, false, &after);
	for (int known = 0; known < it->state_count; known++)
		if (known != STATE_UNSURE && known != STATE_AT_START &&
			memcmp(&after, &it->states[known], sizeof(after)) == 0)
			return known;
	if (it->state_count == AUTOMATON_MOST_STATES)
		return -1;
	it->states[it->state_count] = after;
	return it->state_count++;
}

static bool
explore(Construction *it)
{
	for (int state = 0; state <= STATE_INSIDE; state++)
		it->states[state] = (PlaceSet){{0}};
	it->state_count = STATE_INSIDE + 1;
	reach(it, it->entry, true, false, &it->states[STATE_AT_START]);
	reach(it, it->entry, false, false, &it->states[STATE_INSIDE]);
	for (int state = STATE_AT_START; state < it->state_count; state++)
		for (int character = 0; character < ASCII_CHARACTERS; character++)
		{
			int next = it->models[character] == character ? follow(it, state, character) : 0;

			if (next < 0)
				return false;
			it->next[state][character] = (uint8_t) next;
		}
	return true;
}

static uint8_t
traits_of(const Construction *it, int state)
{
	PlaceSet at_end = {{0}};
	bool is_final = true;

	for (int i = 0; i < it->place_count; i++)
		if (has_place(&it->states[state], i))
			reach(it, i, state == STATE_AT_START, true, &at_end);
	for (int character = 0; character < ASCII_CHARACTERS && state >= STATE_AT_START; character++)
		is_final &= it->next[state][it->models[character]] == state;
	return (has_place(&it->states[state], 0) ? STATE_ACCEPTS : 0) |
		   (has_place(&at_end, 0) ? STATE_ACCEPTS_AT_END : 0) | (is_final ? STATE_IS_FINAL : 0);
}

/* ICU counts the four separators before the blank as spaces. */
static bool
is_locale_specific(int byte)
{
	return byte >= ASCII_CHARACTERS || (byte >= ' ' - 4 && byte < ' ');
}

static const Automaton *
write_tables(const Construction *it, Arena *arena)
{
	Automaton *automaton = arena_alloc(arena, sizeof(Automaton) + 256 * it->state_count);

	for (int state = 0; state < it->state_count; state++)
	{
		uint8_t *next = automaton->next[state];

		automaton->traits[state] = traits_of(it, state);
		for (int byte = 0; byte < 256; byte++)
			if (state < STATE_AT_START || (it->spec.multibyte && continues_character((char) byte)))
				next[byte] = (uint8_t) state;
			else if (it->spec.depends_on_locale && is_locale_specific(byte))
				next[byte] = STATE_UNSURE;
			else
				next[byte] =
					it->next[state][it->models[byte < ASCII_CHARACTERS ? byte : NOT_ASCII]];

		/* Such a state says yes to all that follows, but the locale might not. */
		if (it->spec.depends_on_locale && state >= STATE_AT_START &&
			!(it->spec.searches && automaton->traits[state] & STATE_ACCEPTS))
			automaton->traits[state] &= ~STATE_IS_FINAL;
	}
	return automaton;
}

const Automaton *
automaton_build(AutomatonSpec spec, Arena *arena)
{
	Construction it;

	it.spec = spec;
	it.places[0] = (Place){.kind = PLACE_MATCH};
	it.place_count = 1;
	it.entry = place_items(&it, spec.first, spec.stop, 0);
	if (it.entry == NO_PLACE)
		return NULL;
	find_models(&it);
	return explore(&it) ? write_tables(&it, arena) : NULL;
}
