/*
 * The part of PostgreSQL's regular expressions that kernels take: patterns in ASCII, without back
 * references, lookaround or word boundaries. What parses here is valid there, and means the same.
 */
#ifndef LASER_KERNELS_REGEX_SYNTAX_H
#define LASER_KERNELS_REGEX_SYNTAX_H

#include "kernels/vector.h"

#define REGEX_MOST_NODES 256
#define REGEX_UNBOUNDED (-1)

/* A bit per ASCII character. Text has no zero byte, so bit 0 stands for all other characters. */
typedef unsigned __int128 CharacterSet;

#define SET_OF(character) ((CharacterSet) 1 << (character))
#define NOT_ASCII 0

typedef enum RegexNodeKind
{
	REGEX_SET,
	REGEX_START,
	REGEX_END,
	REGEX_GROUP, /* its children are REGEX_BRANCHes */
	REGEX_BRANCH
} RegexNodeKind;

typedef struct RegexNode
{
	RegexNodeKind kind;
	CharacterSet set;
	struct RegexNode *child;
	struct RegexNode *next;
	int least; /* how often it is repeated */
	int most;
	int capture; /* the number of a group, from 1; or 0 */
} RegexNode;

typedef struct RegexSyntax
{
	RegexNode nodes[REGEX_MOST_NODES]; /* the first is the group around the whole */
	int node_count;
	int capture_count;
	bool has_lazy_repeat;
	bool depends_on_locale; /* by a class or by case, for characters outside ASCII */
} RegexSyntax;

/* False if the pattern is invalid, or not of that part. */
bool regex_parse(const ByteString *pattern, bool ignores_case, RegexSyntax *syntax);

#endif
