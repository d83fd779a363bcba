/* A Decimal keeps its value through every form. Its arithmetic is tested against the server's. */
#include "check.h"
#include "kernels/decimal.h"

#define ROUNDS 50000

static __int128
random_digits(void)
{
	__int128 wide = (__int128) ((unsigned __int128) check_random() << 64 | check_random());

	return wide >> (1 + check_random() % 127);
}

TEST(a_value_comes_back_from_its_payload)
{
	Arena arena = {.pool = pool_create(SIZE_MAX)};

	for (int i = 0; i < ROUNDS; i++, arena_reset(&arena))
	{
		__int128 digits = random_digits();
		int scale = (int) (check_random() % (i % 2 ? 40 : 400));
		Decimal value = decimal_from_wide(digits, scale, &arena);
		char room[DECIMAL_PAYLOAD_ROOM];
		size_t length;
		const char *payload = decimal_to_payload(value, room, &length);
		__int128 digits_after;
		int scale_after;
		Decimal word;

		CHECK(decimal_to_wide(decimal_from_payload(payload, length, &arena), &digits_after,
							  &scale_after));
		CHECK(digits_after == digits && scale_after == scale);
		CHECK_EQUAL(decimal_try_from_payload(payload, length, &word), !decimal_is_boxed(value));
	}
	pool_destroy(arena.pool);
}

TEST(zeros_after_the_point_change_neither_order_nor_key)
{
	Arena arena = {.pool = pool_create(SIZE_MAX)};

	for (int i = 0; i < ROUNDS; i++, arena_reset(&arena))
	{
		__int128 digits = random_digits();
		__int128 longer = digits;
		int scale = (int) (check_random() % 45);
		int zeros = (int) (check_random() % 30);

		if (!decimal_shift(&longer, zeros))
			continue;

		Decimal value = decimal_from_wide(digits, scale, &arena);
		Decimal same = decimal_from_wide(longer, scale + zeros, &arena);
		Decimal less = decimal_from_wide(longer - 1, scale + zeros, &arena);
		ByteString keys[] = {decimal_to_key(value, &arena), decimal_to_key(same, &arena),
							 decimal_to_key(less, &arena)};

		CHECK_EQUAL(decimal_compare(value, same), 0);
		CHECK(decimal_compare(less, value) < 0);
		CHECK(string_equal(&keys[0], &keys[1]) && !string_equal(&keys[0], &keys[2]));
	}
	pool_destroy(arena.pool);
}
