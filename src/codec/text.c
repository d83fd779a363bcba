#include "codec/text.h"

#include "runtime/failure.h"

Text
text_of(const ChunkInput *input, Arena *arena)
{
	uint32_t *lengths = arena_array(arena, uint32_t, input->row_count);
	Text text = {input->values, lengths, input->row_count, 0};

	for (uint32_t row = 0; row < text.count; row++)
	{
		lengths[row] = input->nulls != NULL && input->nulls[row] ? 0 : text.strings[row].length;
		text.size += lengths[row];
	}
	if (text.size > INT32_MAX)
		fail(SQLSTATE_LIMIT_EXCEEDED, "the values of a column chunk exceed 2 GB");
	return text;
}

uint32_t
text_read_piece(const Text *text, TextPlace *place, size_t limit, char *destination)
{
	uint32_t length = lesser(text->lengths[place->string] - place->offset, limit);

	if (length > 0)
		memcpy(destination, string_bytes(&text->strings[place->string]) + place->offset, length);
	place->offset += length;
	if (place->offset == text->lengths[place->string])
		*place = (TextPlace){place->string + 1, 0};
	return length;
}

void
text_read(const Text *text, TextPlace *place, size_t size, char *destination)
{
	for (size_t done = 0; done < size;)
		done += text_read_piece(text, place, size - done, destination + done);
}

TextPlace
text_seek(const Text *text, size_t position)
{
	uint32_t string = 0;

	for (; position > text->lengths[string]; string++)
		position -= text->lengths[string];
	return (TextPlace){string, position};
}
