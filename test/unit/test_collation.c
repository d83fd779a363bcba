/* The shortcut through ranks gives the order of strcoll_l(). */
#include "check.h"
#include "kernels/collation.h"

#define LONGEST 6

static int
sign(int order)
{
	return (order > 0) - (order < 0);
}

/* Few characters, so that strings often begin alike; and some that are not ASCII. */
static void
make_text(char *text)
{
	static const char *const common[] = {"a", "A", "c", "h", " ", "-", "1", "é", "·", "l", "\t"};

	*text = '\0';
	for (uint64_t left = check_random() % LONGEST; left > 0; left--)
		text = stpcpy(text, check_random() % 4 == 0
								? (char[]){(char) (' ' + check_random() % 95), '\0'}
								: common[check_random() % (sizeof(common) / sizeof(*common))]);
}

static void
check_locale(const char *name)
{
	locale_t locale = newlocale(LC_ALL_MASK, name, 0);
	Collation collation;

	CHECK(locale != 0);
	collation_learn(&collation, locale);
	CHECK(collation.ranks['a'] != 0);

	TextOrdering text = text_ordering(&collation, false);
	const Ordering *ordering = &text.ordering;

	for (int i = 0; i < 200000; i++)
	{
		char a[4 * LONGEST];
		char b[4 * LONGEST];
		uint64_t a_prefix;
		uint64_t b_prefix;

		make_text(a);
		make_text(b);

		ByteString x = string_make(a, strlen(a));
		ByteString y = string_make(b, strlen(b));
		int expected = strcoll_l(a, b, locale) != 0 ? strcoll_l(a, b, locale) : strcmp(a, b);

		CHECK_EQUAL(sign(ordering->compare(ordering, &x, &y)), sign(expected));
		if (ordering->prefix(ordering, &x, &a_prefix) &&
			ordering->prefix(ordering, &y, &b_prefix) && a_prefix != b_prefix)
			CHECK_EQUAL(a_prefix < b_prefix, expected < 0);
	}
	freelocale(locale);
}

TEST(ranks_agree_with_english)
{
	check_locale("en_US.UTF-8");
}

TEST(ranks_agree_with_code_points)
{
	check_locale("C.UTF-8");
}
