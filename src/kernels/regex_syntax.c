#include "kernels/regex_syntax.h"

#define MOST_DEPTH 16
#define MOST_REPEATS 255

#define RANGE(first, last) ((SET_OF(last) - SET_OF(first)) | SET_OF(last))
#define DIGITS RANGE('0', '9')
#define UPPER RANGE('A', 'Z')
#define LOWER RANGE('a', 'z')
#define SPACES (RANGE('\t', '\r') | SET_OF(' '))
#define WORD (DIGITS | UPPER | LOWER | SET_OF('_'))

typedef struct Parser
{
	const char *at;
	const char *end;
	bool ignores_case;
	int depth;
	RegexSyntax *syntax;
} Parser;

/* 0 at the end. */
static int
peek(const Parser *parser)
{
	return parser->at < parser->end ? (uint8_t) *parser->at : 0;
}

static bool
looks_at(const Parser *parser, const char *text)
{
	return (size_t) (parser->end - parser->at) >= strlen(text) &&
		   memcmp(parser->at, text, strlen(text)) == 0;
}

static bool
take(Parser *parser, const char *text)
{
	bool found = looks_at(parser, text);

	parser->at += found ? strlen(text) : 0;
	return found;
}

static RegexNode *
add_node(Parser *parser, RegexNodeKind kind)
{
	RegexSyntax *syntax = parser->syntax;

	if (syntax->node_count == REGEX_MOST_NODES)
		return NULL;
	syntax->nodes[syntax->node_count] = (RegexNode){.kind = kind, .least = 1, .most = 1};
	return &syntax->nodes[syntax->node_count++];
}

/* One character, escaped or not; or 0. */
static int
take_character(Parser *parser)
{
	bool is_escaped = take(parser, "\\");
	int character = peek(parser);

	if (character == 0 || character > '~')
		return 0;
	parser->at++;
	if (!is_escaped || !(SET_OF(character) & (DIGITS | UPPER | LOWER)))
		return character;
	return character == 'n' ? '\n' : character == 'r' ? '\r' : character == 't' ? '\t' : 0;
}

/* The empty set if no class is next. */
static CharacterSet
take_class(Parser *parser, bool in_brackets)
{
	static const struct
	{
		const char *name;
		CharacterSet set;
	} classes[] = {{"\\d", DIGITS},
				   {"\\D", ~DIGITS},
				   {"\\s", SPACES},
				   {"\\S", ~SPACES},
				   {"\\w", WORD},
				   {"\\W", ~WORD},
				   {"[:digit:]", DIGITS},
				   {"[:space:]", SPACES},
				   {"[:upper:]", UPPER},
				   {"[:lower:]", LOWER},
				   {"[:alpha:]", UPPER | LOWER},
				   {"[:alnum:]", UPPER | LOWER | DIGITS}};

	for (size_t i = 0; i < sizeof(classes) / sizeof(*classes); i++)
		if ((in_brackets || classes[i].name[0] != '[') && take(parser, classes[i].name))
		{
			parser->syntax->depends_on_locale = true;
			return classes[i].set;
		}
	return 0;
}

static CharacterSet
with_both_cases(const Parser *parser, CharacterSet set)
{
	if (!parser->ignores_case)
		return set;
	return set | (set & UPPER) << ('a' - 'A') | (set & LOWER) >> ('a' - 'A');
}

static bool
starts_range(const Parser *parser)
{
	return peek(parser) == '-' && !looks_at(parser, "-]");
}

/* One class, range or character between brackets; or the empty set. */
static CharacterSet
take_member(Parser *parser)
{
	CharacterSet set = take_class(parser, true);
	int first = set == 0 && peek(parser) != '[' ? take_character(parser) : 0;

	if (first != 0 && first != '-' && starts_range(parser))
	{
		parser->at++;

		int last = peek(parser) != '[' && peek(parser) != '-' ? take_character(parser) : 0;

		set = first <= last ? RANGE(first, last) : 0;
	}
	else if (first != 0)
		set = SET_OF(first);
	return starts_range(parser) ? 0 : set;
}

static CharacterSet
take_brackets(Parser *parser)
{
	bool is_negated = take(parser, "^");
	CharacterSet set = 0;

	do
	{
		CharacterSet member = take_member(parser);

		if (member == 0)
			return 0;
		set |= with_both_cases(parser, member);
	} while (!take(parser, "]"));
	return is_negated ? ~set : set;
}

static CharacterSet
take_set(Parser *parser)
{
	CharacterSet set = take_class(parser, false);

	if (set != 0)
		return set;
	if (take(parser, "."))
		return ~(CharacterSet) 0;
	if (take(parser, "["))
		return take_brackets(parser);

	int character = strchr("*+?{", peek(parser)) == NULL ? take_character(parser) : 0;

	return character != 0 ? with_both_cases(parser, SET_OF(character)) : 0;
}

/* REGEX_UNBOUNDED if no digit is next. */
static int
take_number(Parser *parser)
{
	int number = REGEX_UNBOUNDED;

	for (; peek(parser) >= '0' && peek(parser) <= '9' && number <= MOST_REPEATS; parser->at++)
		number = 10 * (number < 0 ? 0 : number) + peek(parser) - '0';
	return number;
}

static bool
take_repeat(Parser *parser, RegexNode *node)
{
	int sign = peek(parser);

	if (take(parser, "{"))
	{
		node->least = take_number(parser);
		node->most = take(parser, ",") ? take_number(parser) : node->least;
		if (!take(parser, "}") || node->least < 0 || node->least > MOST_REPEATS ||
			node->most == 0 || node->most > MOST_REPEATS ||
			(node->most != REGEX_UNBOUNDED && node->most < node->least))
			return false;
	}
	else if (take(parser, "*") || take(parser, "+") || take(parser, "?"))
	{
		node->least = sign == '+';
		node->most = sign == '?' ? 1 : REGEX_UNBOUNDED;
	}
	else
		return true;
	parser->syntax->has_lazy_repeat |= take(parser, "?");
	return true;
}

static RegexNode *take_group(Parser *parser, int capture);

static RegexNode *
take_item(Parser *parser)
{
	RegexNode *node;

	if (take(parser, "^"))
		return add_node(parser, REGEX_START);
	if (take(parser, "$"))
		return add_node(parser, REGEX_END);
	if (take(parser, "("))
	{
		node = take_group(parser, take(parser, "?:") ? 0 : ++parser->syntax->capture_count);
		if (!take(parser, ")"))
			return NULL;
	}
	else if ((node = add_node(parser, REGEX_SET)) != NULL && (node->set = take_set(parser)) == 0)
		return NULL;
	return node != NULL && take_repeat(parser, node) ? node : NULL;
}

static RegexNode *
take_group(Parser *parser, int capture)
{
	RegexNode *group = add_node(parser, REGEX_GROUP);

	if (group == NULL || ++parser->depth > MOST_DEPTH)
		return NULL;
	group->capture = capture;
	for (RegexNode **branch = &group->child; branch == &group->child || take(parser, "|");
		 branch = &(*branch)->next)
	{
		if ((*branch = add_node(parser, REGEX_BRANCH)) == NULL)
			return NULL;
		for (RegexNode **item = &(*branch)->child; strchr("|)", peek(parser)) == NULL;
			 item = &(*item)->next)
			if ((*item = take_item(parser)) == NULL)
				return NULL;
	}
	parser->depth--;
	return group;
}

bool
regex_parse(const ByteString *pattern, bool ignores_case, RegexSyntax *syntax)
{
	Parser parser = {string_bytes(pattern), string_bytes(pattern) + pattern->length,
					 .syntax = syntax};

	parser.ignores_case = take(&parser, "(?i)") || ignores_case;
	syntax->node_count = syntax->capture_count = 0;
	syntax->has_lazy_repeat = false;
	syntax->depends_on_locale = parser.ignores_case;
	return take_group(&parser, 0) != NULL && parser.at == parser.end;
}
