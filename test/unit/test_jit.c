/* Generated code against a plain evaluation of the same random loops. */
#include <stdlib.h>

#include "exec/loop.h"
#include "test/unit/check.h"

/* Absent in a build without LLVM, where this file has no test. */
#if __has_include(<llvm-c/Core.h>)

extern const LoopCompiler laser_loop_compiler;

#define INPUT_COLUMNS 4 /* words, words, floats, booleans as bytes */
#define STORED_WORDS 4
#define STORED_BYTES 5
#define COLUMN_COUNT 6
#define TOTAL_COUNT 6
#define SLOT_COUNT 5
#define MOST_SLOT_WORDS 64

typedef enum Sort
{
	WORD,
	BOOLEAN,
	REAL
} Sort;

typedef struct Draft
{
	Loop *loop;
	Sort sorts[LOOP_MAX_STEPS];
	int value_count;
} Draft;

/* All that a loop writes. */
typedef struct Effects
{
	void *columns[COLUMN_COUNT];
	LoopTotal totals[TOTAL_COUNT];
	int64_t partials[LOOP_MAX_WIDTH][SLOT_COUNT][MOST_SLOT_WORDS];
} Effects;

static int
below(int limit)
{
	return (int) (check_random() % limit);
}

static int
add(Draft *draft, Sort sort, LoopStep step)
{
	draft->sorts[draft->loop->step_count] = sort;
	draft->loop->steps[draft->loop->step_count] = step;
	return draft->loop->step_count++;
}

static int
some(const Draft *draft, Sort sort)
{
	for (;;)
	{
		int step = below(draft->value_count);

		if (draft->sorts[step] == sort)
			return step;
	}
}

static void
add_operation(Draft *draft)
{
	LoopOperation operation = LOOP_ADD + below(LOOP_INT_TO_FLOAT - LOOP_ADD + 1);
	bool of_reals = operation >= LOOP_FLOAT_ADD && operation != LOOP_INT_TO_FLOAT;
	bool compares = operation == LOOP_EQUAL || operation == LOOP_LESS ||
					operation == LOOP_FLOAT_EQUAL || operation == LOOP_FLOAT_LESS;
	LoopStep step = {.operation = operation};

	for (int i = 0; i < 3; i++)
		step.operands[i] = some(draft, of_reals ? REAL : WORD);
	if (operation == LOOP_SELECT)
		step.operands[0] = some(draft, BOOLEAN);
	if (operation == LOOP_SHIFT_LEFT || operation == LOOP_SHIFT_RIGHT)
		step.operands[1] = add(draft, WORD, (LoopStep){LOOP_LITERAL, .number = below(64)});
	add(draft, compares ? BOOLEAN : operation >= LOOP_FLOAT_ADD ? REAL : WORD, step);
	draft->value_count = draft->loop->step_count;
}

static Loop *
random_loop(void)
{
	static const int group_sizes[] = {0, 1, 2, 4, 8, 16};
	Draft draft = {.loop = calloc(1, sizeof(Loop) + LOOP_MAX_STEPS * sizeof(LoopStep))};
	Loop *loop = draft.loop;

	*loop = (Loop){.simd = simd_active, .total_count = TOTAL_COUNT};
	add(&draft, WORD, (LoopStep){LOOP_LOAD, .number = 0});
	add(&draft, WORD, (LoopStep){LOOP_LOAD, .number = 1});
	add(&draft, REAL, (LoopStep){LOOP_LOAD, .number = 2});
	add(&draft, BOOLEAN, (LoopStep){LOOP_LOAD_BYTE, .number = 3});
	add(&draft, WORD, (LoopStep){LOOP_PARAMETER, .number = 1});
	draft.value_count = loop->step_count;
	for (int i = 0; i < 30; i++)
		add_operation(&draft);
	add(&draft, WORD, (LoopStep){LOOP_STORE, 0, {some(&draft, WORD)}, STORED_WORDS});
	add(&draft, WORD, (LoopStep){LOOP_STORE_BYTE, 0, {some(&draft, BOOLEAN)}, STORED_BYTES});
	for (int i = 0; i < TOTAL_COUNT; i++)
		add(&draft, WORD, (LoopStep){LOOP_TOTAL, REDUCE_SUM + i, {some(&draft, i == 0)}, i});
	for (Reduction reduction = REDUCE_SUM; reduction <= REDUCE_MAX; reduction++)
		for (int left = group_sizes[below(reduction == REDUCE_SUM ? 6 : 3)]; left > 0; left--)
			add(&draft, WORD,
				(LoopStep){LOOP_PARTIAL, reduction, {some(&draft, WORD)}, loop->slot_words++});
	if (loop->slot_words > 0)
		loop->slot_words = MOST_SLOT_WORDS;
	return loop;
}

static int64_t
compute(LoopOperation operation, Value a, Value b, Value c)
{
	switch (operation)
	{
		case LOOP_ADD:
			return a.word + b.word;
		case LOOP_SUBTRACT:
			return a.word - b.word;
		case LOOP_MULTIPLY:
			return a.word * b.word;
		case LOOP_AND:
			return a.word & b.word;
		case LOOP_OR:
			return a.word | b.word;
		case LOOP_XOR:
			return a.word ^ b.word;
		case LOOP_SHIFT_LEFT:
			return (int64_t) ((uint64_t) a.word << b.word);
		case LOOP_SHIFT_RIGHT:
			return a.word >> b.word;
		case LOOP_EQUAL:
			return a.word == b.word;
		case LOOP_LESS:
			return a.word < b.word;
		case LOOP_SELECT:
			return a.word ? b.word : c.word;
		case LOOP_FLOAT_ADD:
			return (Value){.real = a.real + b.real}.word;
		case LOOP_FLOAT_SUBTRACT:
			return (Value){.real = a.real - b.real}.word;
		case LOOP_FLOAT_MULTIPLY:
			return (Value){.real = a.real * b.real}.word;
		case LOOP_FLOAT_DIVIDE:
			return (Value){.real = a.real / b.real}.word;
		case LOOP_FLOAT_EQUAL:
			return a.real == b.real;
		case LOOP_FLOAT_LESS:
			return a.real < b.real;
		default:
			return (Value){.real = (double) a.word}.word;
	}
}

static void
evaluate_row(const Loop *loop, const int64_t *parameters, int row, int slot, Effects *effects)
{
	Value values[LOOP_MAX_STEPS] = {0};

	for (int i = 0; i < loop->step_count; i++)
	{
		const LoopStep *step = &loop->steps[i];
		Value a = values[step->operands[0]];
		int64_t number = step->number;

		if (step->operation == LOOP_LITERAL || step->operation == LOOP_PARAMETER)
			values[i].word = step->operation == LOOP_LITERAL ? number : parameters[number];
		else if (step->operation == LOOP_LOAD)
			values[i].word = ((int64_t *) effects->columns[number])[row];
		else if (step->operation == LOOP_LOAD_BYTE)
			values[i].word = ((uint8_t *) effects->columns[number])[row];
		else if (step->operation == LOOP_STORE)
			((int64_t *) effects->columns[number])[row] = a.word;
		else if (step->operation == LOOP_STORE_BYTE)
			((uint8_t *) effects->columns[number])[row] = (uint8_t) a.word;
		else if (step->operation == LOOP_TOTAL || step->operation == LOOP_PARTIAL)
		{
			int64_t *into = step->operation == LOOP_TOTAL ? effects->totals[number]
														  : &effects->partials[0][slot][number];

			*into = reduction_merge(step->reduction, *into, a.word);
		}
		else
			values[i].word =
				compute(step->operation, a, values[step->operands[1]], values[step->operands[2]]);
	}
}

/* Starts every part of every total and partial as its identity, or merges them into the first. */
static void
visit_parts(const Loop *loop, Effects *effects, bool merges)
{
	for (const LoopStep *step = loop->steps; step < loop->steps + loop->step_count; step++)
		for (int slot = 0; step->operation >= LOOP_TOTAL && slot < SLOT_COUNT; slot++)
			for (int part = merges; part < LOOP_MAX_WIDTH; part++)
			{
				bool is_total = step->operation == LOOP_TOTAL;
				int64_t *first = is_total ? effects->totals[step->number]
										  : &effects->partials[0][slot][step->number];
				int64_t *it = first + part * (is_total ? 1 : SLOT_COUNT * MOST_SLOT_WORDS);

				if (merges)
					*first = reduction_merge(step->reduction, *first, *it);
				*it = reduction_identity(step->reduction);
			}
}

static void
check_batch(const Loop *loop, LoopFunction function, int count)
{
	static Effects expected;
	static Effects actual;
	int64_t parameters[] = {0, (int64_t) check_random()};
	uint16_t slots[BATCH_CAPACITY];
	static int64_t inputs[INPUT_COLUMNS][BATCH_CAPACITY];
	static int64_t stored[2][2][BATCH_CAPACITY + 1];

	memset(stored, 0, sizeof(stored));
	for (int row = 0; row < count; row++)
	{
		inputs[0][row] = (int64_t) check_random();
		inputs[1][row] = below(5) - 2;
		((double *) inputs[2])[row] = (below(9) - 4) / 3.0;
		((uint8_t *) inputs[3])[row] = (uint8_t) below(2);
		slots[row] = (uint16_t) below(SLOT_COUNT);
	}
	expected = (Effects){
		.columns = {inputs[0], inputs[1], inputs[2], inputs[3], stored[0][0], stored[0][1]}};
	actual = (Effects){
		.columns = {inputs[0], inputs[1], inputs[2], inputs[3], stored[1][0], stored[1][1]}};
	visit_parts(loop, &expected, false);
	visit_parts(loop, &actual, false);
	for (int row = 0; row < count; row++)
		evaluate_row(loop, parameters, row, slots[row], &expected);
	function(actual.columns, parameters, actual.totals, slots, actual.partials[0][0],
			 below(2) * SLOT_COUNT * MOST_SLOT_WORDS, count);
	visit_parts(loop, &actual, true);
	CHECK(memcmp(stored[0], stored[1], sizeof(stored[0])) == 0);
	CHECK(memcmp(actual.totals, expected.totals, sizeof(actual.totals)) == 0);
	CHECK(memcmp(actual.partials, expected.partials, sizeof(actual.partials)) == 0);
}

SIMD_TEST(generated_code_computes_what_its_loop_says)
{
	static const int counts[] = {1, 7, 8, 9, 100, BATCH_CAPACITY};

	for (int round = 0; round < 15; round++)
	{
		Loop *loop = random_loop();
		void *handle = NULL;
		LoopFunction function = laser_loop_compiler.compile(loop, &handle);

		CHECK(function != NULL);
		for (size_t i = 0; i < sizeof(counts) / sizeof(int); i++)
			check_batch(loop, function, counts[i]);
		laser_loop_compiler.release(handle);
		free(loop);
	}
}

extern size_t allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");

TEST(released_code_leaves_no_memory_behind)
{
	Loop *loop = calloc(1, sizeof(Loop) + 2 * sizeof(LoopStep));
	size_t warm = 0;

	*loop = (Loop){.step_count = 2, .total_count = 1};
	loop->steps[1] = (LoopStep){LOOP_TOTAL, REDUCE_SUM, {0}, 0};
	for (int round = 0; round < 150; round++)
	{
		void *handle = NULL;

		loop->steps[0] = (LoopStep){LOOP_LITERAL, .number = round + 1000};
		CHECK(laser_loop_compiler.compile(loop, &handle) != NULL);
		laser_loop_compiler.release(handle);
		if (round == 49)
			warm = allocated_bytes();
	}
	CHECK_EQUAL(allocated_bytes() > warm + 1000 ? allocated_bytes() - warm : 0, 0);
	free(loop);
}

#endif
