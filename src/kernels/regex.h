/* Regular expressions with a constant pattern, as far as regex_syntax.h goes. */
#ifndef LASER_KERNELS_REGEX_H
#define LASER_KERNELS_REGEX_H

#include "kernels/kernel.h"

typedef enum RegexUse
{
	REGEX_TO_TEST,
	REGEX_TO_LOCATE,
	REGEX_TO_CAPTURE /* only groups that stand in the pattern itself, not in another group */
} RegexUse;

typedef struct Regex Regex;

/* NULL if PostgreSQL has to match this pattern. */
const Regex *regex_compile(const ByteString *pattern, RegexUse use, bool ignores_case,
						   bool multibyte, Arena *arena);

/* A LIKE pattern that every matching text passes, and that is worth trying first; or NULL. */
const char *regex_prefilter(const Regex *regex);

/* The data of these is a Regex. */
void regex_test(KernelCall *call);
void regex_part(KernelCall *call); /* the first group if it captures and has one, else the match */
void regex_replace(KernelCall *call); /* the option says whether to replace all matches */

#endif
