/*
 * Several columns as one number. A dictionary vector gives its codes and a column of words their
 * distance from the smallest so far; together these are the digits of the number. Rows with equal
 * numbers are equal in all the columns, for as long as the coding does not change.
 */
#ifndef LASER_EXEC_KEY_CODES_H
#define LASER_EXEC_KEY_CODES_H

#include "exec/batch.h"

typedef struct KeyDigit
{
	uint64_t dictionary_id; /* 0 for words */
	int64_t low;
	uint64_t radix; /* the last digit stands for NULL; 0 before the first batch */
} KeyDigit;

typedef struct KeyCoding
{
	Shape shape;
	KeyDigit *digits;
	uint64_t combinations; /* every number is below this */
	bool has_changed;      /* with the last batch */
} KeyCoding;

KeyCoding key_coding(Shape shape, Arena *arena);

/* Adapts the coding to a batch. False if there is none: for flat strings, or past 2^48 numbers. */
bool key_coding_fit(KeyCoding *coding, const Vector *columns, int count);

/* The first is for codings with at most 2^16 combinations. */
void key_coding_narrow_numbers(const KeyCoding *coding, const Vector *columns, int count,
							   uint16_t *numbers);
void key_coding_numbers(const KeyCoding *coding, const Vector *columns, int count,
						uint64_t *numbers);

#endif
