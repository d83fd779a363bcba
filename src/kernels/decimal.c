/* The forms of a Decimal, and the way to and from PostgreSQL's: groups of four decimal digits. */
#include "kernels/decimal.h"

#define GROUP_BASE 10000
#define GROUP_DIGITS 4
#define WIDE_GROUPS 11 /* 39 digits, and up to three more to fill the last group */
#define WIDE_MAX ((__int128) (~(unsigned __int128) 0 >> 1))

/* The first 16 bits of a payload. These are part of PostgreSQL's format on disk. */
#define HEADER_FORM 0xC000
#define HEADER_SPECIAL 0xC000
#define HEADER_NAN 0xC000
#define HEADER_INFINITY 0xD000
#define HEADER_MINUS_INFINITY 0xF000
#define HEADER_SHORT 0x8000
#define SHORT_NEGATIVE 0x2000
#define SHORT_SCALE_SHIFT 7
#define SHORT_MAX_SCALE 63
#define SHORT_WEIGHT_MASK 0x7F
#define SHORT_WEIGHT_LIMIT 64
#define LONG_NEGATIVE 0x4000
#define LONG_SCALE_MASK 0x3FFF

#define E19 ((__int128) UINT64_C(10000000000000000000))
#define TEN_POWERS(first)                                                                          \
	(first), 10 * (first), 100 * (first), 1000 * (first), 10000 * (first), 100000 * (first),       \
		1000000 * (first), 10000000 * (first), 100000000 * (first), 1000000000 * (first)

const __int128 decimal_powers[DECIMAL_MAX_SCALE + 1] = {
	TEN_POWERS((__int128) 1),  TEN_POWERS((__int128) 10000000000),
	TEN_POWERS(10 * E19),      100000000000 * E19,
	1000000000000 * E19,       10000000000000 * E19,
	100000000000000 * E19,     1000000000000000 * E19,
	10000000000000000 * E19,   100000000000000000 * E19,
	1000000000000000000 * E19, (E19 * E19)};

/* A value whose digits fit 128 bits has no payload; any other has only that. */
typedef struct Box
{
	__int128 digits;
	int scale;
	DecimalClass class;
	size_t payload_length;
	const char *payload;
} Box;

/* A finite payload, taken apart. The first group counts GROUP_BASE to the power `weight`. */
typedef struct Groups
{
	bool negative;
	int scale;
	int weight;
	int count;
	const char *groups;
} Groups;

static const uint16_t special_headers[] = {[DECIMAL_MINUS_INFINITY] = HEADER_MINUS_INFINITY,
										   [DECIMAL_INFINITY] = HEADER_INFINITY,
										   [DECIMAL_NAN] = HEADER_NAN};

#define SPECIAL_BOX(which)                                                                         \
	[which] = {.class = (which),                                                                   \
			   .payload_length = sizeof(uint16_t),                                                 \
			   .payload = (const char *) &special_headers[which]}

static const Box special_boxes[] = {SPECIAL_BOX(DECIMAL_MINUS_INFINITY),
									SPECIAL_BOX(DECIMAL_INFINITY), SPECIAL_BOX(DECIMAL_NAN)};

static Decimal
from_box(const Box *box)
{
	return decimal_inline((int64_t) (uintptr_t) box, DECIMAL_TAG_BOXED);
}

static const Box *
box_of(Decimal value)
{
	return (const Box *) (uintptr_t) ((uint64_t) value >> DECIMAL_TAG_BITS);
}

DecimalClass
decimal_class(Decimal value)
{
	return decimal_is_boxed(value) ? box_of(value)->class : DECIMAL_FINITE;
}

Decimal
decimal_special(DecimalClass class)
{
	return from_box(&special_boxes[class]);
}

ALWAYS_INLINE uint16_t
read_half(const char *bytes, int index)
{
	uint16_t half;

	memcpy(&half, bytes + sizeof(half) * index, sizeof(half));
	return half;
}

ALWAYS_INLINE bool
payload_is_special(const char *payload)
{
	return (read_half(payload, 0) & HEADER_FORM) == HEADER_SPECIAL;
}

ALWAYS_INLINE Groups
groups_of(const char *payload, size_t length)
{
	int header = read_half(payload, 0);
	int halves = (int) (length / sizeof(uint16_t));

	if (header & HEADER_SHORT)
		return (Groups){.negative = (header & SHORT_NEGATIVE) != 0,
						.scale = (header >> SHORT_SCALE_SHIFT) & SHORT_MAX_SCALE,
						.weight = ((header & SHORT_WEIGHT_MASK) ^ SHORT_WEIGHT_LIMIT) -
								  SHORT_WEIGHT_LIMIT,
						.count = halves - 1,
						.groups = payload + sizeof(uint16_t)};
	return (Groups){.negative = (header & LONG_NEGATIVE) != 0,
					.scale = header & LONG_SCALE_MASK,
					.weight = (int16_t) read_half(payload, 1),
					.count = halves - 2,
					.groups = payload + 2 * sizeof(uint16_t)};
}

/* The last group may end in zeros that lie past the display scale. */
ALWAYS_INLINE int
drop_zeros(int group, int zeros)
{
	return zeros == 1 ? group / 10 : zeros == 2 ? group / 100 : group / 1000;
}

ALWAYS_INLINE bool
groups_to_wide(const Groups *number, __int128 *result)
{
	int shift = number->scale + GROUP_DIGITS * (number->weight + 1 - number->count);
	int whole = number->count - (shift < 0);
	__int128 digits = 0;
	uint64_t head = 0;
	int i = 0;

	*result = 0;
	if (number->count == 0)
		return true;
	if (shift > DECIMAL_MAX_SCALE || shift <= -GROUP_DIGITS)
		return false;
	for (; i < whole && i < 4; i++)
		head = head * GROUP_BASE + read_half(number->groups, i);
	for (digits = head; i < whole; i++)
		if (__builtin_mul_overflow(digits, GROUP_BASE, &digits) ||
			__builtin_add_overflow(digits, read_half(number->groups, i), &digits))
			return false;

	int last = shift < 0 ? drop_zeros(read_half(number->groups, whole), -shift) : 0;

	if (__builtin_mul_overflow(digits, decimal_powers[shift < 0 ? GROUP_DIGITS + shift : shift],
							   &digits) ||
		__builtin_add_overflow(digits, last, &digits))
		return false;
	*result = number->negative ? -digits : digits;
	return true;
}

bool
decimal_try_from_payload(const char *payload, size_t length, Decimal *result)
{
	if (payload_is_special(payload))
		return false;

	Groups number = groups_of(payload, length);
	__int128 digits;

	if (!groups_to_wide(&number, &digits) || !decimal_fits_inline(digits, number.scale))
		return false;
	*result = decimal_inline((int64_t) digits, number.scale);
	return true;
}

static Decimal
box_payload(const char *payload, size_t length, Arena *arena)
{
	Box box = {.class = DECIMAL_FINITE,
			   .payload_length = length,
			   .payload = arena_copy(arena, payload, length)};

	return from_box(arena_copy(arena, &box, sizeof(box)));
}

Decimal
decimal_from_payload(const char *payload, size_t length, Arena *arena)
{
	if (payload_is_special(payload))
	{
		uint16_t header = read_half(payload, 0);

		return decimal_special(header == HEADER_INFINITY         ? DECIMAL_INFINITY
							   : header == HEADER_MINUS_INFINITY ? DECIMAL_MINUS_INFINITY
																 : DECIMAL_NAN);
	}

	Groups number = groups_of(payload, length);
	__int128 digits;

	if (groups_to_wide(&number, &digits))
		return decimal_from_wide(digits, number.scale, arena);
	return box_payload(payload, length, arena);
}

/* Fills `groups` from its end, and returns the first one in use. */
static int
split_into_groups(unsigned __int128 size, int padding, uint16_t groups[WIDE_GROUPS])
{
	int first = WIDE_GROUPS;
	uint64_t unit = (uint64_t) decimal_powers[GROUP_DIGITS - padding];
	uint64_t factor = (uint64_t) decimal_powers[padding];

	for (; size > UINT64_MAX; size /= unit, unit = GROUP_BASE, factor = 1)
		groups[--first] = (uint16_t) (size % unit * factor);

	uint64_t rest = (uint64_t) size;

	groups[--first] = (uint16_t) (rest % unit * factor);
	for (rest /= unit; rest != 0; rest /= GROUP_BASE)
		groups[--first] = (uint16_t) (rest % GROUP_BASE);
	return first;
}

static size_t
write_payload(__int128 digits, int scale, char room[DECIMAL_PAYLOAD_ROOM])
{
	uint16_t groups[WIDE_GROUPS];
	uint16_t header[2];
	size_t header_length = sizeof(uint16_t);
	int padding = -scale & (GROUP_DIGITS - 1);
	unsigned __int128 size = (unsigned __int128) digits;
	int first = split_into_groups(digits < 0 ? -size : size, padding, groups);
	int weight = digits == 0 ? 0 : WIDE_GROUPS - first - 1 - (scale + padding) / GROUP_DIGITS;
	int end = WIDE_GROUPS;

	while (end > first && groups[end - 1] == 0)
		end--;
	if (scale <= SHORT_MAX_SCALE && weight >= -SHORT_WEIGHT_LIMIT)
		header[0] = HEADER_SHORT | (digits < 0 ? SHORT_NEGATIVE : 0) | scale << SHORT_SCALE_SHIFT |
					(weight & SHORT_WEIGHT_MASK);
	else
	{
		header[0] = (digits < 0 ? LONG_NEGATIVE : 0) | scale;
		header[1] = (uint16_t) weight;
		header_length = sizeof(header);
	}
	memcpy(room, header, header_length);
	memcpy(room + header_length, groups + first, sizeof(uint16_t) * (end - first));
	return header_length + sizeof(uint16_t) * (end - first);
}

const char *
decimal_to_payload(Decimal value, char room[DECIMAL_PAYLOAD_ROOM], size_t *length)
{
	__int128 digits;
	int scale;

	if (decimal_to_wide(value, &digits, &scale))
	{
		*length = write_payload(digits, scale, room);
		return room;
	}
	*length = box_of(value)->payload_length;
	return box_of(value)->payload;
}

Decimal
decimal_box_wide(__int128 digits, int scale, Arena *arena)
{
	/* Keeping the one value without a negation out lets arithmetic negate freely. */
	if (digits < -WIDE_MAX)
	{
		char room[DECIMAL_PAYLOAD_ROOM];

		return box_payload(room, write_payload(digits, scale, room), arena);
	}

	Box *box = arena_alloc(arena, sizeof(Box));

	*box = (Box){.digits = digits, .scale = scale, .class = DECIMAL_FINITE};
	return from_box(box);
}

bool
decimal_unbox_wide(Decimal value, __int128 *digits, int *scale)
{
	*digits = box_of(value)->digits;
	*scale = box_of(value)->scale;
	return box_of(value)->payload == NULL;
}

Decimal
decimal_copy_box(Decimal value, Arena *arena)
{
	if (!decimal_is_boxed(value) || box_of(value)->class != DECIMAL_FINITE)
		return value;

	const Box *box = box_of(value);

	if (box->payload != NULL)
		return box_payload(box->payload, box->payload_length, arena);
	return from_box(arena_copy(arena, box, sizeof(Box)));
}

static Groups
groups_of_finite(Decimal value, char room[DECIMAL_PAYLOAD_ROOM])
{
	size_t length;
	const char *payload = decimal_to_payload(value, room, &length);

	return groups_of(payload, length);
}

/* Its length is odd, unlike that of a key made of groups. */
static ByteString
key_of_inline(Decimal value)
{
	ByteString key = {.inline_length = sizeof(value) + 1};

	value = decimal_trim_inline(value);
	memcpy(key.inline_bytes, &value, sizeof(value));
	return key;
}

static int
least_scale(const Groups *number)
{
	if (number->count == 0)
		return 0;

	int scale = GROUP_DIGITS * (number->count - number->weight - 1);

	for (int last = read_half(number->groups, number->count - 1); last % 10 == 0; last /= 10)
		scale--;
	return scale > 0 ? scale : 0;
}

ByteString
decimal_to_key(Decimal value, Arena *arena)
{
	if (!decimal_is_boxed(value))
		return key_of_inline(value);
	if (box_of(value)->class != DECIMAL_FINITE)
		return string_make(&(char){(char) box_of(value)->class}, 1);

	char room[DECIMAL_PAYLOAD_ROOM];
	Groups number = groups_of_finite(value, room);
	__int128 digits;

	number.scale = least_scale(&number);
	if (groups_to_wide(&number, &digits) && decimal_fits_inline(digits, number.scale))
		return key_of_inline(decimal_inline((int64_t) digits, number.scale));

	/* Groups have no leading or trailing zeros, so only the display scale has to go. */
	int32_t head = 2 * number.weight + number.negative;
	size_t length = sizeof(head) + sizeof(uint16_t) * number.count;
	char *key = arena_alloc(arena, length);

	memcpy(key, &head, sizeof(head));
	memcpy(key + sizeof(head), number.groups, length - sizeof(head));
	return string_make(key, (uint32_t) length);
}

static int
compare_groups(const Groups *a, const Groups *b)
{
	int a_sign = a->count == 0 ? 0 : a->negative ? -1 : 1;
	int b_sign = b->count == 0 ? 0 : b->negative ? -1 : 1;
	int order = a->weight - b->weight;

	if (a_sign != b_sign)
		return a_sign < b_sign ? -1 : 1;
	for (int i = 0; order == 0 && i < a->count && i < b->count; i++)
		order = read_half(a->groups, i) - read_half(b->groups, i);
	if (order == 0)
		order = a->count - b->count;
	return a_sign * ((order > 0) - (order < 0));
}

int
decimal_compare(Decimal a, Decimal b)
{
	if (decimal_tag(a) == decimal_tag(b) && !decimal_is_boxed(a))
		return (a > b) - (a < b);

	__int128 x;
	__int128 y;
	int x_scale;
	int y_scale;

	if (decimal_to_wide(a, &x, &x_scale) && decimal_to_wide(b, &y, &y_scale) &&
		decimal_align(&x, x_scale, &y, y_scale))
		return (x > y) - (x < y);

	DecimalClass a_class = decimal_class(a);
	DecimalClass b_class = decimal_class(b);

	if (a_class != DECIMAL_FINITE || b_class != DECIMAL_FINITE)
		return (a_class > b_class) - (a_class < b_class);

	char a_room[DECIMAL_PAYLOAD_ROOM];
	char b_room[DECIMAL_PAYLOAD_ROOM];
	Groups a_groups = groups_of_finite(a, a_room);
	Groups b_groups = groups_of_finite(b, b_room);

	return compare_groups(&a_groups, &b_groups);
}

bool
decimal_square_fits(Decimal value)
{
	char room[DECIMAL_PAYLOAD_ROOM];
	size_t length;

	if (!decimal_is_boxed(value) || decimal_class(value) != DECIMAL_FINITE)
		return true;

	const char *payload = decimal_to_payload(value, room, &length);
	Groups groups = groups_of(payload, length);

	return 2 * groups.scale <= LONG_SCALE_MASK && 2 * (groups.weight + WIDE_GROUPS) <= INT16_MAX;
}
