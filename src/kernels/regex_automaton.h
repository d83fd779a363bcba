/* A deterministic automaton over bytes, for a regular expression or for a run of its items. */
#ifndef LASER_KERNELS_REGEX_AUTOMATON_H
#define LASER_KERNELS_REGEX_AUTOMATON_H

#include "kernels/regex_syntax.h"
#include "runtime/arena.h"

#define AUTOMATON_MOST_STATES 256

/* The states that every automaton has. */
#define STATE_DEAD 0
#define STATE_UNSURE 1   /* it has met a character that only the locale knows about */
#define STATE_AT_START 2 /* where it begins at the start of the text */
#define STATE_INSIDE 3   /* and elsewhere */

/* What is known of a state. */
#define STATE_ACCEPTS 1
#define STATE_ACCEPTS_AT_END 2
#define STATE_IS_FINAL 4 /* no character leads out of it */

/* The later bytes of a UTF-8 character leave the state as it is. */
typedef struct Automaton
{
	uint8_t traits[AUTOMATON_MOST_STATES];
	uint8_t next[][256];
} Automaton;

typedef struct AutomatonSpec
{
	const RegexNode *first; /* the items, up to and without `stop` */
	const RegexNode *stop;
	bool searches; /* a match may begin anywhere, and the first one to end is final */
	bool multibyte;
	bool depends_on_locale;
} AutomatonSpec;

/* NULL if it would be too large. */
const Automaton *automaton_build(AutomatonSpec spec, Arena *arena);

#endif
