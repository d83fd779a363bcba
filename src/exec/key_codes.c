#include "exec/key_codes.h"

#include "kernels/decimal.h"

#define MAX_COMBINATIONS (UINT64_C(1) << 48)

KeyCoding
key_coding(Shape shape, Arena *arena)
{
	return (KeyCoding){.shape = shape, .digits = arena_new(arena, KeyDigit, shape.width)};
}

static void
find_range(const Vector *column, int count, int64_t *min, int64_t *max)
{
	const int64_t *words = column->values;

	if (column->nulls == NULL)
	{
		selection()->word_range(words, count, min, max);
		return;
	}
	for (int row = 0; row < count; row++)
	{
		*min = !column->nulls[row] && words[row] < *min ? words[row] : *min;
		*max = !column->nulls[row] && words[row] > *max ? words[row] : *max;
	}
}

/* A range that has to grow gets some slack, so that slowly rising values seldom change it. */
static KeyDigit
digit_for_words(KeyDigit digit, const Vector *column, int count)
{
	bool is_known = digit.radix > 1 && digit.dictionary_id == 0;
	int64_t min = is_known ? digit.low : INT64_MAX;
	int64_t max = is_known ? (int64_t) (digit.low + digit.radix - 2) : INT64_MIN;

	find_range(column, count, &min, &max);
	if (min > max)
		return (KeyDigit){.radix = 1};
	uint64_t span = (uint64_t) max - (uint64_t) min;

	if (span >= MAX_COMBINATIONS || min < INT64_MIN / 2 || max > INT64_MAX / 2)
		return (KeyDigit){0};
	if (is_known && span + 2 == digit.radix)
		return digit;
	uint64_t slack = is_known ? span / 8 : 0;

	return (KeyDigit){0, min - (int64_t) slack, span + 2 * slack + 2};
}

/* The address of a string or a box says nothing about its value. */
static bool
has_addresses(const Vector *column, ValueKind kind, int count)
{
	bool found = column->codes == NULL && kind == VALUE_BYTES;

	if (column->codes == NULL && kind == VALUE_NUMERIC)
		for (int row = 0; row < count; row++)
			found |= decimal_is_boxed(((const Decimal *) column->values)[row]) &&
					 !vector_is_null(column, row);
	return found;
}

bool
key_coding_fit(KeyCoding *coding, const Vector *columns, int count)
{
	uint64_t combinations = 1;

	coding->has_changed = coding->combinations == 0;
	coding->combinations = 0;
	for (int i = 0; i < coding->shape.width; i++)
		if (has_addresses(&columns[i], coding->shape.kinds[i], count))
			return false;
	for (int i = 0; i < coding->shape.width; i++)
	{
		const Vector *column = &columns[i];
		KeyDigit digit = column->codes != NULL
							 ? (KeyDigit){column->dictionary_id, 0, column->dictionary_size + 1}
							 : digit_for_words(coding->digits[i], column, count);

		coding->has_changed |= memcmp(&digit, &coding->digits[i], sizeof(digit)) != 0;
		coding->digits[i] = digit;
		if (digit.radix == 0 || digit.radix > MAX_COMBINATIONS / combinations)
			return false;
		combinations *= digit.radix;
	}
	coding->combinations = combinations;
	return true;
}

/* What turns the digit that a NULL row was given into the digit for NULL. */
static uint64_t
null_correction(const KeyDigit *digit, const Vector *column, int row)
{
	uint64_t given = column->codes != NULL ? column->codes[row]
										   : ((const uint64_t *) column->values)[row] - digit->low;

	return column->nulls[row] * (digit->radix - 1 - given);
}

void
key_coding_narrow_numbers(const KeyCoding *coding, const Vector *columns, int count,
						  uint16_t *numbers)
{
	memset(numbers, 0, count * sizeof(uint16_t));
	for (int i = 0; i < coding->shape.width; i++)
	{
		const KeyDigit *digit = &coding->digits[i];

		selection()->append_narrow_digit(&columns[i], digit->low, (uint16_t) digit->radix, count,
										 numbers);
		for (int row = 0; columns[i].nulls != NULL && row < count; row++)
			numbers[row] += (uint16_t) null_correction(digit, &columns[i], row);
	}
}

void
key_coding_numbers(const KeyCoding *coding, const Vector *columns, int count, uint64_t *numbers)
{
	memset(numbers, 0, count * sizeof(uint64_t));
	for (int i = 0; i < coding->shape.width; i++)
	{
		const KeyDigit *digit = &coding->digits[i];

		selection()->append_digit(&columns[i], digit->low, digit->radix, count, numbers);
		for (int row = 0; columns[i].nulls != NULL && row < count; row++)
			numbers[row] += null_correction(digit, &columns[i], row);
	}
}
