#include "exec/aggregate_list.h"

#include "exec/batch.h"
#include "runtime/crew.h"

#define FIRST_CAPACITY 3

/* What PostgreSQL allows a value's payload. */
#define LONGEST_STRING ((1 << 30) - 5)

typedef struct Concatenation
{
	char *bytes;
	uint32_t length;
	uint32_t capacity;
} Concatenation;

static void
add_piece(ListPiece **last, size_t width, Arena *arena)
{
	int capacity = *last == NULL ? FIRST_CAPACITY : 2 * (*last)->capacity;

	if (capacity > LIST_PIECE_CAPACITY)
		capacity = LIST_PIECE_CAPACITY;

	ListPiece *piece = arena_alloc(arena, sizeof(ListPiece) + capacity * width);

	*piece = (ListPiece){.next = *last == NULL ? piece : (*last)->next, .capacity = capacity};
	if (*last != NULL)
		(*last)->next = piece;
	*last = piece;
}

ALWAYS_INLINE void
append_value(const Accumulator *accumulator, AggregateLane *lane, char *states,
			 const Vector *vector, int row)
{
	ValueKind kind = accumulator->arguments[0].kind;
	ListPiece **last = STATE_OF(ListPiece *, accumulator, states);

	if (*last == NULL || (*last)->count == (*last)->capacity)
		add_piece(last, value_width(kind), lane->kept);

	int index = (*last)->count++;
	void *value = (char *) (*last)->values + index * value_width(kind);

	if (vector_is_null(vector, row))
	{
		(*last)->nulls |= UINT64_C(1) << index;
		return;
	}
	if (kind == VALUE_BYTES)
		*(ByteString *) value = ((const ByteString *) vector->values)[row];
	else
		*(int64_t *) value = ((const int64_t *) vector->values)[row];
	if (kind == VALUE_BYTES || kind == VALUE_NUMERIC)
		value_keep(value, kind, lane->kept);
}

static void
list_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	for (int i = 0; i < feed->count; i++)
		append_value(accumulator, lane, feed->states[i], feed->arguments, i);
}

const ListPiece *
list_next_piece(const Accumulator *accumulator, const char *states, const ListPiece *piece)
{
	const ListPiece *last = *STATE_OF(ListPiece *const, accumulator, states);

	return piece == last ? NULL : piece == NULL ? last->next : piece->next;
}

Vector
list_piece_vector(const ListPiece *piece, uint8_t nulls[LIST_PIECE_CAPACITY])
{
	for (int i = 0; piece->nulls != 0 && i < piece->count; i++)
		nulls[i] = piece->nulls >> i & 1;
	return (Vector){.values = piece->values, .nulls = piece->nulls != 0 ? nulls : NULL};
}

static void
list_combine(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
			 char *const *sources, int count)
{
	for (int i = 0; i < count; i++)
		for (const ListPiece *piece = NULL;
			 (piece = list_next_piece(accumulator, sources[i], piece)) != NULL;)
		{
			uint8_t nulls[LIST_PIECE_CAPACITY];
			Vector vector = list_piece_vector(piece, nulls);

			for (int row = 0; row < piece->count; row++)
				append_value(accumulator, lane, targets[i], &vector, row);
			if (piece->count == LIST_PIECE_CAPACITY)
				crew_checkpoint();
		}
}

const AccumulatorMethods list_accumulator = {
	.size = sizeof(ListPiece *), .update = list_update, .combine = list_combine};

const AccumulatorMethods ordered_list_accumulator = {.size = sizeof(ListPiece *),
													 .update = list_update};

static void
concatenate(Concatenation *text, const ByteString *more, Arena *arena)
{
	size_t length = (size_t) text->length + more->length;

	if (length > LONGEST_STRING)
		fail(SQLSTATE_LIMIT_EXCEEDED, "the result of string_agg would be longer than 1 GB");
	if (length > text->capacity || text->bytes == NULL)
	{
		text->capacity = 2 * (uint32_t) length + ARENA_ALIGNMENT;

		char *bytes = arena_alloc(arena, text->capacity);

		text->bytes = text->bytes == NULL ? bytes : memcpy(bytes, text->bytes, text->length);
	}
	memcpy(text->bytes + text->length, string_bytes(more), more->length);
	text->length = (uint32_t) length;
}

static void
concatenation_update(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed)
{
	const ByteString *values = feed->arguments[0].values;
	const ByteString *delimiters = feed->arguments[1].values;

	for (int i = 0; i < feed->count; i++)
	{
		Concatenation *text = STATE_OF(Concatenation, accumulator, feed->states[i]);

		if (text->bytes != NULL && !vector_is_null(&feed->arguments[1], i))
			concatenate(text, &delimiters[i], lane->kept);
		concatenate(text, &values[i], lane->kept);
	}
}

const AccumulatorMethods concatenation_accumulator = {.size = sizeof(Concatenation),
													  .update = concatenation_update};

void
finish_concatenation(const Finishing *finishing)
{
	for (int i = 0; i < finishing->count; i++)
	{
		const Concatenation *text =
			STATE_OF(Concatenation, finishing->call->main, finishing->states[i]);

		finishing->nulls[i] = text->bytes == NULL;
		if (text->bytes != NULL)
			((ByteString *) finishing->values)[i] = string_make(text->bytes, text->length);
	}
}
