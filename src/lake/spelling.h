/* Spells Arrow's values as the text that a type's input function takes. Backend only. */
#ifndef LASER_LAKE_SPELLING_H
#define LASER_LAKE_SPELLING_H

#include "lake/field.h"

typedef struct Style
{
	bool is_array;  /* so a list is an array literal; otherwise whatever is nested is JSON */
	bool is_binary; /* so bytes are written in hex; otherwise they are taken for text */
} Style;

Style spelling_style(Oid type);

/* In the server's encoding, or NULL for a NULL. */
char *spell_value(const ArrowSchema *schema, const ArrowArray *array, int64 row, Style style);

#endif
