/*
 * PostgreSQL's match is the leftmost, and of those the longest. It shares that out among the
 * pattern's pieces, which are its capturing groups and the runs of items between them: each in turn
 * takes the most that still lets the others match.
 */
#include "kernels/regex.h"

#include "kernels/characters.h"
#include "kernels/regex_automaton.h"

#define MOST_CAPTURES 9
#define MOST_PIECES (2 * MOST_CAPTURES + 1)
#define SHORTEST_PREFILTER 3

/* Trying starts and splits is quadratic at worst. Past this many passes the row is deferred. */
#define MOST_PASSES 32

/* Longer texts are left to PostgreSQL, which can be cancelled within one. */
#define LONGEST_TEXT (1 << 16)

typedef struct Piece
{
	const Automaton *automaton;
	int capture;
} Piece;

struct Regex
{
	bool multibyte;
	const char *prefilter;
	const Automaton *search;
	const Automaton *whole;
	Piece pieces[MOST_PIECES];
	int piece_count;
	bool first_is_optional; /* of the groups */
};

/* The character that a node is, if it is one that LIKE takes as itself; or 0. */
static char
literal_of(const RegexNode *node)
{
	if (node->kind == REGEX_SET && node->least == 1 && node->most == 1)
		for (int character = ' '; character <= '~'; character++)
			if (node->set == SET_OF(character) && strchr("%_\\", character) == NULL)
				return (char) character;
	return 0;
}

/* The longest run of plain characters. An anchored pattern rejects a text soon enough by itself. */
static const char *
find_prefilter(const RegexSyntax *syntax, Arena *arena)
{
	const RegexNode *branch = syntax->nodes[0].child;
	char run[REGEX_MOST_NODES + 3] = "%";
	const char *longest = NULL;
	size_t length = 1;

	if (branch->next != NULL || branch->child == NULL || branch->child->kind == REGEX_START)
		return NULL;
	for (const RegexNode *item = branch->child; item != NULL; item = item->next)
	{
		length = (run[length] = literal_of(item)) != 0 ? length + 1 : 1;
		memcpy(run + length, "%", 2);
		if (length > SHORTEST_PREFILTER && (longest == NULL || length >= strlen(longest)))
			longest = arena_copy(arena, run, length + 2);
	}
	return longest;
}

static bool
split_into_pieces(Regex *regex, const RegexSyntax *syntax, AutomatonSpec spec, Arena *arena)
{
	const RegexNode *branch = syntax->nodes[0].child;
	int captures = 0;

	if (branch->next != NULL || syntax->capture_count > MOST_CAPTURES)
		return false;
	for (spec.first = branch->child; spec.first != NULL; spec.first = spec.stop)
	{
		Piece *piece = &regex->pieces[regex->piece_count++];

		spec.stop = spec.first->next;
		while (spec.first->capture == 0 && spec.stop != NULL && spec.stop->capture == 0)
			spec.stop = spec.stop->next;
		*piece = (Piece){automaton_build(spec, arena), spec.first->capture};
		captures += piece->capture != 0;
		regex->first_is_optional |= piece->capture == 1 && spec.first->least == 0;
		if (piece->automaton == NULL || (piece->capture != 0 && spec.first->most != 1))
			return false;
	}
	return captures == syntax->capture_count;
}

const Regex *
regex_compile(const ByteString *pattern, RegexUse use, bool ignores_case, bool multibyte,
			  Arena *arena)
{
	RegexSyntax syntax;

	if (!regex_parse(pattern, ignores_case, &syntax) ||
		(use != REGEX_TO_TEST && syntax.has_lazy_repeat))
		return NULL;

	Regex *regex = arena_new(arena, Regex, 1);
	AutomatonSpec spec = {syntax.nodes, NULL, true, multibyte, syntax.depends_on_locale};

	regex->multibyte = multibyte;
	regex->prefilter = find_prefilter(&syntax, arena);
	regex->search = automaton_build(spec, arena);
	if (regex->search == NULL || use == REGEX_TO_TEST)
		return regex->search != NULL ? regex : NULL;
	spec.searches = false;
	regex->whole = automaton_build(spec, arena);
	if (regex->whole == NULL || (use == REGEX_TO_CAPTURE && syntax.capture_count > 0 &&
								 !split_into_pieces(regex, &syntax, spec, arena)))
		return NULL;
	return regex;
}

const char *
regex_prefilter(const Regex *regex)
{
	return regex->prefilter;
}

/* The work on one text. */
typedef struct Matcher
{
	const Regex *regex;
	Span text;
	int64_t budget; /* in bytes; negative once the row has to be deferred */
	Span captures[1 + MOST_CAPTURES];
} Matcher;

ALWAYS_INLINE void
start_text(Matcher *matcher, const KernelCall *call, int row)
{
	const ByteString *text = string_at(call, 0, row);

	matcher->text = (Span){string_bytes(text), string_bytes(text) + text->length};
	matcher->budget =
		text->length > LONGEST_TEXT ? -1 : MOST_PASSES * ((int64_t) text->length + 16);
}

/* The end of the longest match from `at` that ends by `limit`, or NULL. */
ALWAYS_INLINE const char *
longest_match(Matcher *matcher, const Automaton *automaton, const char *at, const char *limit)
{
	const char *from = at;
	const char *found = NULL;
	uint8_t state = at == matcher->text.start ? STATE_AT_START : STATE_INSIDE;

	for (; !(automaton->traits[state] & STATE_IS_FINAL); at++)
	{
		const uint8_t *next = automaton->next[state];

		/* While the state stays, no load waits for the one before it. */
		while (at < limit && next[(uint8_t) *at] == state)
			at++;
		if (at == limit)
			break;
		found = automaton->traits[state] & STATE_ACCEPTS ? at : found;
		state = next[(uint8_t) *at];
	}
	matcher->budget -= state == STATE_UNSURE ? INT32_MAX : at - from + 1;
	return automaton->traits[state] &
				   (limit == matcher->text.end ? STATE_ACCEPTS_AT_END : STATE_ACCEPTS)
			   ? limit
			   : found;
}

void
regex_test(KernelCall *call)
{
	Matcher matcher = {.regex = call->data};
	int64_t *result = call->result;

	for_each_row (row, call)
	{
		start_text(&matcher, call, row);
		result[row] = matcher.budget >= 0 && longest_match(&matcher, matcher.regex->search,
														   matcher.text.start, matcher.text.end);
		if (matcher.budget < 0)
			kernel_defer(call, row);
	}
}

static void
share_out(Matcher *matcher)
{
	const Regex *regex = matcher->regex;
	const char *bounds[MOST_PIECES + 1] = {matcher->captures[0].start};
	const char *end = matcher->captures[0].end;
	const char *limit = end;

	for (int i = 0; i < regex->piece_count && matcher->budget >= 0;)
	{
		const char *reached = longest_match(matcher, regex->pieces[i].automaton, bounds[i], limit);

		if (reached != NULL && (reached == end || i < regex->piece_count - 1))
		{
			bounds[++i] = reached;
			limit = end;
			continue;
		}

		/* The last piece that has anything gives a character back. */
		while (i > 0 && bounds[i] == bounds[i - 1])
			i--;
		if (i == 0)
		{
			matcher->budget = -1;
			return;
		}
		for (limit = bounds[i--] - 1;
			 regex->multibyte && limit > bounds[i] && continues_character(*limit);)
			limit--;
	}
	for (int i = 0; i < regex->piece_count; i++)
		if (regex->pieces[i].capture != 0)
			matcher->captures[regex->pieces[i].capture] = (Span){bounds[i], bounds[i + 1]};
}

/* Finds the first match from `at` on. */
static bool
locate(Matcher *matcher, const char *at)
{
	const Regex *regex = matcher->regex;
	const char *end = matcher->text.end;

	for (bool is_first = true; matcher->budget >= 0; is_first = false)
	{
		matcher->captures[0] = (Span){at, longest_match(matcher, regex->whole, at, end)};
		if (matcher->captures[0].end != NULL)
		{
			share_out(matcher);
			return matcher->budget >= 0;
		}
		if (at == end || (is_first && longest_match(matcher, regex->search, at, end) == NULL))
			break;
		at = skip_characters(at, end, 1, regex->multibyte);
	}
	return false;
}

void
regex_part(KernelCall *call)
{
	Matcher matcher = {.regex = call->data};
	const Span *part = &matcher.captures[matcher.regex->piece_count > 0];
	ByteString *result = call->result;

	for_each_row (row, call)
	{
		start_text(&matcher, call, row);

		bool found = locate(&matcher, matcher.text.start);

		/* An optional group that is empty may count as absent. */
		if (matcher.budget < 0 ||
			(found && part->start == part->end && matcher.regex->first_is_optional))
			kernel_defer(call, row);
		else if (found)
			result[row] = string_part(part->start, part->end);
		else
			kernel_return_null(call, row);
	}
}

/* A text that is put together from parts. It is not copied while it has only one. */
typedef struct Joiner
{
	Span joined;
	char *room;
	size_t size;
	Arena *arena;
} Joiner;

static void
join(Joiner *joiner, Span part)
{
	size_t length = joiner->joined.end - joiner->joined.start;
	size_t added = part.end - part.start;

	if (length == 0 || added == 0)
	{
		joiner->joined = added != 0 ? part : joiner->joined;
		return;
	}
	if (length + added > joiner->size)
	{
		joiner->size = 2 * (length + added);
		joiner->room =
			memcpy(arena_alloc(joiner->arena, joiner->size), joiner->joined.start, length);
	}
	joiner->joined = (Span){joiner->room, mempcpy(joiner->room + length, part.start, added)};
}

/* A backslash comes before a group's number, "&" for the match, or another; else it is itself. */
static void
join_replacement(Joiner *joiner, const Matcher *matcher, const ByteString *replacement)
{
	const char *at = string_bytes(replacement);
	const char *end = at + replacement->length;

	while (at < end)
	{
		int code = *at == '\\' && at + 1 < end ? at[1] : 0;
		const char *stop = at + 1;

		if (code == '&' || (code >= '1' && code <= '9'))
			join(joiner, matcher->captures[code == '&' ? 0 : code - '0']);
		else
		{
			while (code != '\\' && stop < end && *stop != '\\')
				stop++;
			join(joiner, (Span){at, stop});
		}
		at = code == '&' || code == '\\' || (code >= '1' && code <= '9') ? at + 2 : stop;
	}
}

void
regex_replace(KernelCall *call)
{
	Matcher matcher = {.regex = call->data};

	for_each_row (row, call)
	{
		start_text(&matcher, call, row);

		Joiner joiner = {{matcher.text.start, matcher.text.start}, .arena = call->arena};
		Span rest = matcher.text;

		for (const char *at = rest.start; locate(&matcher, at);)
		{
			Span match = matcher.captures[0];

			join(&joiner, (Span){rest.start, match.start});
			join_replacement(&joiner, &matcher, string_at(call, 2, row));
			rest.start = match.end;
			if (joiner.size > MOST_PASSES * LONGEST_TEXT)
				matcher.budget = -1;
			if (!call->option || match.start == rest.end)
				break;
			at = skip_characters(match.end, rest.end, match.start == match.end,
								 matcher.regex->multibyte);
		}
		join(&joiner, rest);
		((ByteString *) call->result)[row] = string_part(joiner.joined.start, joiner.joined.end);
		if (matcher.budget < 0)
			kernel_defer(call, row);
	}
}
