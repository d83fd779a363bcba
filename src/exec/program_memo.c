/*
 * A step over a dictionary vector, computed once per entry. An entry is computed only when a
 * wanted row has it, so a function that can fail sees no value that it would not see row by row.
 */
#include "exec/batch.h"
#include "exec/program_state.h"

/* When a step's remembered strings pass this size, or this share of the limit, they are forgotten.
 */
#define MOST_BYTES ((size_t) 4 << 20)
#define MEMORY_SHARE 256

typedef enum EntryState
{
	ENTRY_UNKNOWN,
	ENTRY_VALUE,
	ENTRY_NULL
} EntryState;

/* One entry past those of the dictionary stands for NULL, which a strict step never asks for. */
typedef struct Memo
{
	uint64_t dictionary_id;
	uint32_t capacity;
	uint32_t unknown_count; /* not counting the entry for NULL */
	bool has_null_result;
	uint8_t *states;
	char *values;
	Arena arena;
	size_t bytes;

	uint16_t *codes; /* of this batch, where they differ from the argument's */
	Buffer arguments;
	Buffer results;
} Memo;

static Memo *
memo_for(ProgramState *state, int number, const Vector *source)
{
	Memo *memo = state->registers[number].memo;
	uint32_t size = source->dictionary_size + 1;

	if (memo == NULL)
	{
		memo = state->registers[number].memo = arena_new(state->arena, Memo, 1);
		memo->arena.pool = state->arena->pool;
	}
	if (memo->dictionary_id == source->dictionary_id && memo->bytes < MOST_BYTES &&
		memo->bytes < pool_limit(memo->arena.pool) / MEMORY_SHARE)
		return memo;
	if (memo->capacity < size)
	{
		memo->capacity = size > 2 * memo->capacity ? size : 2 * memo->capacity;
		memo->states = arena_alloc(state->arena, memo->capacity);
		memo->values = arena_alloc(
			state->arena, memo->capacity * value_width(state->program->steps[number].kind));
	}
	memset(memo->states, ENTRY_UNKNOWN, size);
	arena_reset(&memo->arena);
	memo->dictionary_id = source->dictionary_id;
	memo->unknown_count = source->dictionary_size;
	memo->has_null_result = false;
	memo->bytes = 0;
	return memo;
}

static const uint16_t *
give_nulls_a_code(ProgramState *state, Memo *memo, const Vector *source)
{
	if (memo->codes == NULL)
		memo->codes = arena_alloc(state->arena, sizeof(uint16_t) * BATCH_CAPACITY);
	for (int i = 0; i < state->count; i++)
		memo->codes[i] = source->nulls[i] ? source->dictionary_size : source->codes[i];
	return memo->codes;
}

/* Lists each unknown entry of the wanted rows once. */
static int
find_unknown_entries(Memo *memo, const uint16_t *codes, const KernelCall *call, uint16_t *entries)
{
	const KernelCall fixed = *call;
	uint8_t *states = memo->states;
	int count = 0;

	for_each_row (row, &fixed)
	{
		uint8_t known = states[codes[row]];

		entries[count] = codes[row];
		count += known == ENTRY_UNKNOWN;
		states[codes[row]] = known == ENTRY_UNKNOWN ? ENTRY_VALUE : known;
	}
	return count;
}

static void
copy_value(ValueKind kind, void *target, int to, const void *source, int from)
{
	if (kind == VALUE_BYTES)
		((ByteString *) target)[to] = ((const ByteString *) source)[from];
	else
		((int64_t *) target)[to] = ((const int64_t *) source)[from];
}

static Operand
gather_entries(Memo *memo, const Vector *source, ValueKind kind, const uint16_t *entries, int count)
{
	for (int i = 0; i < count; i++)
	{
		memo->arguments.nulls[i] = entries[i] == source->dictionary_size;
		if (!memo->arguments.nulls[i])
			copy_value(kind, memo->arguments.values, i, source->values, entries[i]);
	}
	return (Operand){memo->arguments.values, memo->arguments.nulls, -1};
}

static void
remember(Memo *memo, ValueKind kind, const KernelCall *call, const uint16_t *entries)
{
	for (int i = 0; i < call->count; i++)
	{
		memo->unknown_count -= !memo->arguments.nulls[i];
		if (call->nulls != NULL && call->nulls[i])
		{
			memo->states[entries[i]] = ENTRY_NULL;
			memo->has_null_result = true;
			continue;
		}
		copy_value(kind, memo->values, entries[i], call->result, i);
		if (kind >= VALUE_NUMERIC)
			memo->bytes +=
				value_keep(memo->values + value_width(kind) * entries[i], kind, &memo->arena);
	}
}

static void
compute_entries(ProgramState *state, int number, int varying, const uint16_t *entries, int count)
{
	const Step *step = &state->program->steps[number];
	Memo *memo = state->registers[number].memo;
	const Vector *source = &state->registers[step->arguments[varying]].vector;
	ValueKind source_kind = state->program->steps[step->arguments[varying]].kind;

	buffer_reserve(&memo->arguments, source_kind, count, state->arena);
	buffer_reserve(&memo->results, step->kind, count, state->arena);
	state->operands[varying] = gather_entries(memo, source, source_kind, entries, count);

	KernelCall call = {.operands = state->operands,
					   .count = count,
					   .result = memo->results.values,
					   .null_room = memo->results.nulls,
					   .arena = &state->batch_arena};

	/* If the step fails, entries that are marked as known have no value. */
	memo->dictionary_id = 0;
	step_invoke(state->program, step, &call);
	remember(memo, step->kind, &call, entries);
	memo->dictionary_id = source->dictionary_id;
}

void
step_run_per_entry(ProgramState *state, int number, int varying, KernelCall *call)
{
	const Step *step = &state->program->steps[number];
	const Vector *source = &state->registers[step->arguments[varying]].vector;
	Memo *memo = memo_for(state, number, source);
	bool sees_nulls = step->operation == STEP_BACKEND && source->nulls != NULL;
	const uint16_t *codes = sees_nulls ? give_nulls_a_code(state, memo, source) : source->codes;
	const uint8_t *nulls = call->skip;

	if (memo->unknown_count > 0 || sees_nulls)
	{
		uint16_t entries[BATCH_CAPACITY];
		int count = find_unknown_entries(memo, codes, call, entries);

		if (count > 0)
			compute_entries(state, number, varying, entries, count);
	}
	if (memo->has_null_result)
	{
		for (int i = 0; i < call->count; i++)
			call->null_room[i] =
				(nulls != NULL && nulls[i]) || memo->states[codes[i]] == ENTRY_NULL;
		nulls = call->null_room;
	}
	state->registers[number].vector =
		(Vector){.values = memo->values,
				 .nulls = nulls,
				 .codes = codes,
				 .dictionary_size = source->dictionary_size + (step->operation == STEP_BACKEND),
				 .dictionary_id = source->dictionary_id};
}

void
memo_release(Memo *memo)
{
	if (memo != NULL)
		arena_release(&memo->arena);
}
