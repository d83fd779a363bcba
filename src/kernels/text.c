/* Functions of text. Those that search do so by bytes, which is right in UTF-8 too. */
#include "kernels/characters.h"
#include "kernels/functions.h"
#include "kernels/operators.h"
#include "kernels/ordering.h"

/* Longer results are left to PostgreSQL, which knows its own limit. */
#define LONGEST_RESULT (1 << 28)

ALWAYS_INLINE Span
span_at(const KernelCall *call, int operand, int row)
{
	const ByteString *string = string_at(call, operand, row);

	return (Span){string_bytes(string), string_bytes(string) + string->length};
}

ALWAYS_INLINE size_t
span_length(Span span)
{
	return span.end - span.start;
}

/* Where `needle` first is in the text from `at` to `end`, or NULL. */
ALWAYS_INLINE const char *
find(const char *at, const char *end, Span needle)
{
	if (span_length(needle) == 1)
		return memchr(at, *needle.start, end - at);
	return memmem(at, end - at, needle.start, span_length(needle));
}

/* Room for a result of `length` bytes, which is complete after finish_result(). */
ALWAYS_INLINE char *
begin_result(const KernelCall *call, size_t length, ByteString *result)
{
	*result = (ByteString){.words = {length, 0}};
	if (length <= STRING_INLINE_LENGTH)
		return result->inline_bytes;

	char *room = arena_alloc(call->arena, length);

	result->pointer = room;
	return room;
}

ALWAYS_INLINE bool
finish_result(ByteString *result)
{
	if (result->length > STRING_INLINE_LENGTH)
		memcpy(result->prefix, result->pointer, sizeof(result->prefix));
	return true;
}

ROW_KERNEL(text_without_padding, ByteString)
{
	*result = string_without_padding(string_at(call, 0, row));
	return true;
}

ROW_KERNEL(text_characters, int64_t)
{
	Span text = span_at(call, 0, row);

	if (call->option & TEXT_PADDED)
		text.end = text.start + string_without_padding(string_at(call, 0, row)).length;
	*result = count_characters(text.start, text.end,
							   call->option & TEXT_MULTIBYTE &&
								   !string_is_ascii(string_at(call, 0, row)));
	return true;
}

ROW_KERNEL(text_bytes, int64_t)
{
	*result = string_at(call, 0, row)->length;
	return true;
}

ROW_KERNEL(text_part, ByteString)
{
	Span text = span_at(call, 0, row);
	bool multibyte = call->option & TEXT_MULTIBYTE && (span_length(text) > STRING_INLINE_LENGTH ||
													   !string_is_ascii(string_at(call, 0, row)));
	int64_t before = word_at(call, 1, row) - 1;
	const char *start = skip_characters(text.start, text.end, before, multibyte);

	if (call->operand_count > 2)
	{
		int64_t length = word_at(call, 2, row);

		if (length < 0 || before + length >= INT32_MAX)
			return false;
		text.end = skip_characters(start, text.end, length + (before < 0 ? before : 0), multibyte);
	}
	*result = string_part(start, text.end);
	return true;
}

/* left() and right(). A negative count is how many characters to leave out. */
ROW_KERNEL(text_side, ByteString)
{
	Span text = span_at(call, 0, row);
	bool multibyte = call->option & TEXT_MULTIBYTE;
	bool is_left = call->option & TEXT_START;
	int64_t count = word_at(call, 1, row);
	int64_t before = is_left ? count : -count;

	if (is_left == (count < 0))
		before += count_characters(text.start, text.end, multibyte);

	const char *cut = skip_characters(text.start, text.end, before, multibyte);

	*result = is_left ? string_part(text.start, cut) : string_part(cut, text.end);
	return count != INT32_MIN;
}

ROW_KERNEL(text_case, ByteString)
{
	Span text = span_at(call, 0, row);
	size_t length = span_length(text);
	uint8_t first = call->option & TEXT_UPPER ? 'a' : 'A';

	if (!(call->option & TEXT_ASCII_CASE) && !string_is_ascii(string_at(call, 0, row)))
		return false;

	char *room = begin_result(call, length, result);
	size_t i = 0;

	for (; i + sizeof(uint64_t) <= length; i += sizeof(uint64_t))
	{
		/* Each sum carries into the high bit of the bytes that have reached its bound. */
		uint64_t word = load_word(text.start + i);
		uint64_t from_first = (word & ~HIGH_BITS) + (HIGH_BITS >> 7) * (0x80 - first);
		uint64_t past_last = (word & ~HIGH_BITS) + (HIGH_BITS >> 7) * (0x80 - first - 26);

		word ^= (from_first & ~past_last & ~word & HIGH_BITS) >> 2;
		memcpy(room + i, &word, sizeof(word));
	}
	for (; i < length; i++)
		room[i] = text.start[i] ^ ((uint8_t) (text.start[i] - first) < 26 ? 'a' - 'A' : 0);
	return finish_result(result);
}

ROW_KERNEL(text_trim, ByteString)
{
	static const ByteString blank = {.inline_length = 1, .inline_bytes = " "};
	const ByteString *set = call->operand_count > 1 ? string_at(call, 1, row) : &blank;
	Span text = span_at(call, 0, row);

	if (call->option & TEXT_START)
		while (text.start < text.end && memchr(string_bytes(set), *text.start, set->length))
			text.start++;
	if (call->option & TEXT_END)
		while (text.start < text.end && memchr(string_bytes(set), text.end[-1], set->length))
			text.end--;
	*result = string_part(text.start, text.end);
	return string_is_ascii(set);
}

ROW_KERNEL(text_find, int64_t)
{
	Span text = span_at(call, 0, row);
	const char *found = find(text.start, text.end, span_at(call, 1, row));

	*result = found ? 1 + count_characters(text.start, found, call->option & TEXT_MULTIBYTE) : 0;
	return true;
}

ALWAYS_INLINE int64_t
count_matches(Span text, Span needle)
{
	int64_t count = 0;

	if (span_length(needle) > 0)
		for (const char *at = text.start; (at = find(at, text.end, needle)) != NULL; count++)
			at += span_length(needle);
	return count;
}

ROW_KERNEL(text_substitute, ByteString)
{
	Span text = span_at(call, 0, row);
	Span old = span_at(call, 1, row);
	Span new = span_at(call, 2, row);
	int64_t matches = count_matches(text, old);
	size_t length = span_length(text) + matches * (span_length(new) - span_length(old));

	*result = *string_at(call, 0, row);
	if (matches == 0 || length > LONGEST_RESULT)
		return matches == 0;

	char *room = begin_result(call, length, result);

	for (; matches > 0; matches--)
	{
		const char *found = find(text.start, text.end, old);

		room = mempcpy(mempcpy(room, text.start, found - text.start), new.start, span_length(new));
		text.start = found + span_length(old);
	}
	memcpy(room, text.start, span_length(text));
	return finish_result(result);
}

/* split_part(). A negative number counts from the end. */
ROW_KERNEL(text_field, ByteString)
{
	Span text = span_at(call, 0, row);
	Span separator = span_at(call, 1, row);
	int64_t number = word_at(call, 2, row);

	if (number == 0 || span_length(separator) == 0)
		return false;
	if (number < 0)
		number += count_matches(text, separator) + 2;

	const char *found = find(text.start, text.end, separator);

	for (; number > 1 && found != NULL; number--)
	{
		text.start = found + span_length(separator);
		found = find(text.start, text.end, separator);
	}
	*result = string_part(text.start, number != 1 ? text.start : found ? found : text.end);
	return true;
}

ROW_KERNEL(text_begins, int64_t)
{
	Span text = span_at(call, 0, row);
	Span prefix = span_at(call, 1, row);

	*result = span_length(text) >= span_length(prefix) &&
			  memcmp(text.start, prefix.start, span_length(prefix)) == 0;
	return true;
}

ROW_KERNEL(text_join, ByteString)
{
	Span a = span_at(call, 0, row);
	Span b = span_at(call, 1, row);
	size_t length = span_length(a) + span_length(b);

	if (length > LONGEST_RESULT)
		return false;
	memcpy(mempcpy(begin_result(call, length, result), a.start, span_length(a)), b.start,
		   span_length(b));
	return finish_result(result);
}

ROW_KERNEL(text_backwards, ByteString)
{
	Span text = span_at(call, 0, row);
	char *room = begin_result(call, span_length(text), result) + span_length(text);

	while (text.start < text.end)
	{
		const char *next = skip_characters(text.start, text.end, 1, call->option & TEXT_MULTIBYTE);

		room -= next - text.start;
		memcpy(room, text.start, next - text.start);
		text.start = next;
	}
	return finish_result(result);
}

ROW_KERNEL(text_first_code, int64_t)
{
	*result = (uint8_t) string_at(call, 0, row)->prefix[0];
	return *result < 0x80;
}

/* The casts to varchar(n) and char(n). Only an explicit one, says the third argument, may cut. */
ROW_KERNEL(text_fit, ByteString)
{
	Span text = span_at(call, 0, row);
	bool multibyte = call->option & TEXT_MULTIBYTE;
	int64_t limit = word_at(call, 1, row) - (int64_t) sizeof(int32_t);
	int64_t missing = limit - count_characters(text.start, text.end, multibyte);

	if (limit < 0 || limit > UINT16_MAX)
		return false;
	if (missing <= 0 || !(call->option & TEXT_PADDED))
	{
		*result = string_part(text.start, skip_characters(text.start, text.end, limit, multibyte));
		return missing >= 0 || word_at(call, 2, row);
	}

	char *room = begin_result(call, span_length(text) + missing, result);

	memset(mempcpy(room, text.start, span_length(text)), ' ', missing);
	return finish_result(result);
}

ROW_KERNEL(text_of_int, ByteString)
{
	int64_t value = word_at(call, 0, row);
	uint64_t size = value < 0 ? -(uint64_t) value : (uint64_t) value;
	char digits[sizeof("-9223372036854775808")];
	char *end = digits + sizeof(digits);
	char *start = end;

	do
		*--start = (char) ('0' + size % 10);
	while ((size /= 10) != 0);
	if (value < 0)
		*--start = '-';
	memcpy(begin_result(call, end - start, result), start, end - start);
	return finish_result(result);
}

ROW_KERNEL(text_compare, int64_t)
{
	const Ordering *ordering = call->data;

	*result = comparison_holds(call->option, ordering->compare(ordering, string_at(call, 0, row),
															   string_at(call, 1, row)));
	return true;
}

bool
like_pattern_is_valid(const ByteString *pattern)
{
	uint32_t i = 0;

	while (i < pattern->length)
		i += string_bytes(pattern)[i] == '\\' ? 2 : 1;
	return i == pattern->length;
}

void
text_like(KernelCall *call)
{
	(*SIMD_PICK(like_kernel))(call);
}
