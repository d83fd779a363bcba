#include "kernels/collation.h"

#include <stdlib.h>

#include "kernels/characters.h"
#include "runtime/failure.h"

#define ASCII_CHARACTERS 128
#define RANK_BITS 7
#define STACK_ROOM 1024

static int
collate_pairs(locale_t locale, char a1, char a2, char b1, char b2)
{
	return strcoll_l((char[]){a1, a2, 0}, (char[]){b1, b2, 0}, locale);
}

static int
collate_characters(const void *a, const void *b, void *locale)
{
	return collate_pairs(locale, *(const char *) a, 0, *(const char *) b, 0);
}

/*
 * Ranks hold only if every pair of characters sorts as its two ranks say. A locale fails that if
 * it ignores some of `alphabet`, or treats a pair as one letter, as Czech does "ch".
 */
static bool
pairs_follow_ranks(const Collation *collation, const char *alphabet, int size)
{
	for (int i = 0; i < size; i++)
	{
		char first = alphabet[i];

		for (int j = 1; j < size; j++)
			if (collate_pairs(collation->locale, first, alphabet[j - 1], first, alphabet[j]) >= 0)
				return false;
		if (i > 0 && collation->ranks[(int) alphabet[i - 1]] != collation->ranks[(int) first] &&
			collate_pairs(collation->locale, alphabet[i - 1], alphabet[size - 1], first, 0) >= 0)
			return false;
		if (collate_pairs(collation->locale, first, alphabet[0], first, 0) <= 0 ||
			collate_pairs(collation->locale, first, alphabet[size - 1], alphabet[size - 1],
						  alphabet[size - 1]) > 0)
			return false;
	}
	return true;
}

/* A character that the first pass over a string ignores lets the next one decide. */
static bool
has_weight(locale_t locale, char c)
{
	bool before = strcoll_l((char[]){c, 'a', 0}, "mm", locale) < 0;

	return c == 'm' || c == 'M' || before == (strcoll_l((char[]){c, 'z', 0}, "mm", locale) < 0);
}

void
collation_learn(Collation *collation, locale_t locale)
{
	char alphabet[ASCII_CHARACTERS];
	int size = 0;
	uint8_t rank = 0;

	*collation = (Collation){.locale = locale};
	for (int c = ' '; c <= '~'; c++)
		if (has_weight(locale, c))
			alphabet[size++] = c;
	qsort_r(alphabet, size, 1, collate_characters, locale);
	for (int i = 0; i < size; i++)
	{
		/* Characters share a rank if what follows them decides. */
		rank += i == 0 || collate_pairs(locale, alphabet[i - 1], 'b', alphabet[i], 'a') < 0;
		collation->ranks[(int) alphabet[i]] = rank;
	}
	if (!pairs_follow_ranks(collation, alphabet, size))
		memset(collation->ranks, 0, sizeof(collation->ranks));
}

/* 0 if ranks do not decide. */
static int
compare_ranks(const uint8_t *ranks, const ByteString *a, const ByteString *b)
{
	const uint8_t *x = (const uint8_t *) string_bytes(a);
	const uint8_t *y = (const uint8_t *) string_bytes(b);
	uint32_t shared = a->length < b->length ? a->length : b->length;

	for (uint32_t i = 0; i < shared; i++)
	{
		if (ranks[x[i]] == 0 || ranks[y[i]] == 0)
			return 0;
		if (ranks[x[i]] != ranks[y[i]])
			return ranks[x[i]] - ranks[y[i]];
	}
	return a->length > shared ? ranks[x[shared]] : b->length > shared ? -ranks[y[shared]] : 0;
}

static int
compare_in_locale(locale_t locale, const ByteString *a, const ByteString *b)
{
	char room[STACK_ROOM];
	size_t size = (size_t) a->length + b->length + 2;
	char *x = size <= sizeof(room) ? room : malloc(size);

	if (x == NULL)
		fail(SQLSTATE_OUT_OF_MEMORY, "out of memory");

	char *y = x + a->length + 1;

	*(char *) mempcpy(x, string_bytes(a), a->length) = 0;
	*(char *) mempcpy(y, string_bytes(b), b->length) = 0;

	int order = strcoll_l(x, y, locale);

	if (x != room)
		free(x);
	return order;
}

static int
compare_text(const Ordering *ordering, const void *left, const void *right)
{
	const TextOrdering *text = (const TextOrdering *) ordering;
	ByteString a = *(const ByteString *) left;
	ByteString b = *(const ByteString *) right;
	int order = 0;

	if (string_equal(&a, &b))
		return 0;
	if (text->ignores_padding)
	{
		a = string_without_padding(&a);
		b = string_without_padding(&b);
	}
	if (text->collation != NULL)
	{
		order = compare_ranks(text->collation->ranks, &a, &b);
		if (order == 0)
			order = compare_in_locale(text->collation->locale, &a, &b);
	}
	return order != 0 ? order : string_compare(&a, &b);
}

static bool
text_prefix(const Ordering *ordering, const void *value, uint64_t *result)
{
	const TextOrdering *text = (const TextOrdering *) ordering;
	ByteString string =
		text->ignores_padding ? string_without_padding(value) : *(const ByteString *) value;
	const uint8_t *bytes = (const uint8_t *) string_bytes(&string);
	int bits = text->collation != NULL ? RANK_BITS : 8;

	*result = 0;
	for (int i = 0; i < 64 / bits && (uint32_t) i < string.length; i++)
	{
		uint64_t rank = text->collation != NULL ? text->collation->ranks[bytes[i]] : bytes[i];

		if (rank == 0)
			return false;
		*result |= rank << (64 - bits * (i + 1));
	}
	return true;
}

TextOrdering
text_ordering(const Collation *collation, bool ignores_padding)
{
	if (collation == NULL && !ignores_padding)
		return (TextOrdering){.ordering = plain_orderings[ORDER_BYTES]};
	return (TextOrdering){{.method = ORDER_CUSTOM, .compare = compare_text, .prefix = text_prefix},
						  collation,
						  ignores_padding};
}
