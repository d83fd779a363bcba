#include "exec/loop_lowering.h"

#include <math.h>

#include "kernels/decimal.h"

/* Bounds are doubles, so a limit leaves a bit of room for their rounding. */
#define WORD_BITS 62

#define LARGEST_SHIFT 18 /* the powers of ten that a word holds */
#define EXPONENT_MASK INT64_C(0x7FF0000000000000)

struct Lowering
{
	const Program *program;
	const bool *is_loaded;
	const RegisterShape *shapes;
	LoweredValue *values;
	bool is_given_up;

	int trouble; /* not zero in a row that the loop is not made for */
	Loop *loop;
	LoopChecks checks;
};

static bool
is_comparison(StepOperation operation)
{
	return operation >= STEP_EQUAL && operation <= STEP_GREATER_EQUAL;
}

bool
step_can_be_lowered(const Program *program, const Step *step)
{
	if (step->kind == VALUE_BYTES || (step->is_constant && step->operation != STEP_CONSTANT))
		return false;
	if (is_comparison(step->operation))
		return program->steps[step->arguments[0]].kind != VALUE_BYTES;
	switch (step->operation)
	{
		case STEP_CONSTANT:
			return step->is_null || step->kind == VALUE_INT ||
				   (step->kind == VALUE_FLOAT ? isfinite(step->value.real)
											  : !decimal_is_boxed(step->value.word));
		case STEP_ADD:
		case STEP_SUBTRACT:
		case STEP_MULTIPLY:
			return step->kind != VALUE_FLOAT || step->bits == 64;
		case STEP_DIVIDE:
		case STEP_INT_TO_FLOAT:
			return step->kind == VALUE_FLOAT && step->bits == 64;
		case STEP_NOT:
		case STEP_INT_TO_NUMERIC:
		case STEP_AND:
		case STEP_OR:
		case STEP_IS_NULL:
		case STEP_IS_TRUE:
		case STEP_IS_FALSE:
		case STEP_SELECT:
		case STEP_GUARD:
			return true;
		default:
			return false;
	}
}

void
lowering_give_up(Lowering *lowering)
{
	lowering->is_given_up = true;
}

int
lowering_emit(Lowering *lowering, LoopStep step)
{
	Loop *loop = lowering->loop;

	for (int i = 0; i < loop->step_count && !lowering->is_given_up; i++)
		if (memcmp(&loop->steps[i], &step, sizeof(step)) == 0)
			return i;
	if (loop->step_count == LOOP_MAX_STEPS)
	{
		lowering_give_up(lowering);
		return 0;
	}
	loop->steps[loop->step_count] = step;
	return loop->step_count++;
}

static int
apply(Lowering *lowering, LoopOperation operation, int a, int b)
{
	return lowering_emit(lowering, (LoopStep){.operation = operation, .operands = {a, b}});
}

static int
fetch(Lowering *lowering, LoopOperation operation, int64_t number)
{
	return lowering_emit(lowering, (LoopStep){.operation = operation, .number = number});
}

int
lowering_literal(Lowering *lowering, int64_t number)
{
	return fetch(lowering, LOOP_LITERAL, number);
}

static int
apply_literal(Lowering *lowering, LoopOperation operation, int a, int64_t number)
{
	return apply(lowering, operation, a, lowering_literal(lowering, number));
}

static int
choose(Lowering *lowering, int condition, int a, int b)
{
	return a == b ? a
				  : lowering_emit(lowering, (LoopStep){.operation = LOOP_SELECT,
													   .operands = {condition, a, b}});
}

int
lowering_not(Lowering *lowering, int operand)
{
	return operand == NO_STEP ? NO_STEP : apply_literal(lowering, LOOP_XOR, operand, 1);
}

static int
join(Lowering *lowering, LoopOperation operation, int a, int b)
{
	return a == NO_STEP || a == b ? b : b == NO_STEP ? a : apply(lowering, operation, a, b);
}

int
lowering_both(Lowering *lowering, int a, int b)
{
	return join(lowering, LOOP_AND, a, b);
}

/* `condition` in the rows that are not NULL, and else false. */
static int
unless_null(Lowering *lowering, int condition, int nulls)
{
	return lowering_both(lowering, condition, lowering_not(lowering, nulls));
}

int
lowering_where(Lowering *lowering, int condition, int value, int64_t otherwise)
{
	return condition == NO_STEP
			   ? value
			   : choose(lowering, condition, value, lowering_literal(lowering, otherwise));
}

static int
or_literal(Lowering *lowering, int step, int64_t number)
{
	return step == NO_STEP ? lowering_literal(lowering, number) : step;
}

void
lowering_limit(Lowering *lowering, int step, int bits)
{
	if (lowering->checks.limits[step] == 0 || bits < lowering->checks.limits[step])
		lowering->checks.limits[step] = (int8_t) bits;
}

int
lowering_total(Lowering *lowering, Reduction reduction, int step)
{
	Loop *loop = lowering->loop;

	lowering_emit(lowering, (LoopStep){LOOP_TOTAL, reduction, {step}, loop->total_count});
	if (lowering->is_given_up)
		return 0;
	lowering->checks.total_reductions[loop->total_count] = reduction;
	return loop->total_count++;
}

static void
note_trouble(Lowering *lowering, int step)
{
	lowering->trouble = join(lowering, LOOP_OR, lowering->trouble, step);
}

static int
is_not_finite(Lowering *lowering, int real)
{
	return apply_literal(lowering, LOOP_EQUAL,
						 apply_literal(lowering, LOOP_AND, real, EXPONENT_MASK), EXPONENT_MASK);
}

int
lowered_nulls(Lowering *lowering, int reg)
{
	if (!lowering->is_loaded[reg])
		return lowering->values[reg].nulls;
	return lowering->shapes[reg].has_nulls ? fetch(lowering, LOOP_LOAD_BYTE, NULL_COLUMN(reg))
										   : NO_STEP;
}

/* The rows in which a step's result is used. A guard has a value in all of them. */
static int
wanted_rows(Lowering *lowering, const Step *step, int nulls)
{
	int guard = step->guard == NO_GUARD || step->operation == STEP_GUARD ? NO_STEP
				: lowering->is_loaded[step->guard]
					? fetch(lowering, LOOP_LOAD, VALUE_COLUMN(step->guard))
					: lowering->values[step->guard].value;

	return unless_null(lowering, guard, nulls);
}

/* Rows that hold no value are made zero, which disturbs no check. */
static LoweredValue
load(Lowering *lowering, int reg)
{
	const Step *step = &lowering->program->steps[reg];
	int scale = step->kind == VALUE_NUMERIC ? lowering->shapes[reg].scale : 0;
	int nulls = lowered_nulls(lowering, reg);
	int wanted = wanted_rows(lowering, step, nulls);
	int value =
		lowering_where(lowering, wanted, fetch(lowering, LOOP_LOAD, VALUE_COLUMN(reg)), scale);

	if (step->kind == VALUE_FLOAT)
		note_trouble(lowering, is_not_finite(lowering, value));
	if (step->kind == VALUE_NUMERIC)
	{
		note_trouble(lowering, apply_literal(lowering, LOOP_AND,
											 apply_literal(lowering, LOOP_XOR, value, scale),
											 DECIMAL_TAG_MASK));
		value = apply_literal(lowering, LOOP_SHIFT_RIGHT, value, DECIMAL_TAG_BITS);
	}
	if (step->kind != VALUE_FLOAT && step->operation != STEP_GUARD)
	{
		int sign = apply_literal(lowering, LOOP_SHIFT_RIGHT, value, 63);
		int total = lowering_total(lowering, REDUCE_OR, apply(lowering, LOOP_XOR, value, sign));

		lowering->checks.magnitudes[value] = (int16_t) (total + 1);
	}
	return (LoweredValue){value, nulls, scale, NO_STEP};
}

LoweredValue
lowered_value(Lowering *lowering, int reg)
{
	if (lowering->values[reg].value == NO_STEP)
		lowering->values[reg] = load(lowering, reg);
	return lowering->values[reg];
}

static int
is_true(Lowering *lowering, LoweredValue boolean)
{
	return unless_null(lowering, boolean.value, boolean.nulls);
}

static int
is_false(Lowering *lowering, LoweredValue boolean)
{
	return unless_null(lowering, lowering_not(lowering, boolean.value), boolean.nulls);
}

static int
digits_at(Lowering *lowering, LoweredValue number, int scale)
{
	if (scale - number.scale > LARGEST_SHIFT)
		lowering_give_up(lowering);
	if (scale == number.scale || lowering->is_given_up)
		return number.value;

	int digits = apply_literal(lowering, LOOP_MULTIPLY, number.value,
							   (int64_t) decimal_powers[scale - number.scale]);

	lowering_limit(lowering, digits, WORD_BITS);
	return digits;
}

static LoweredValue
plain(int value, int nulls)
{
	return (LoweredValue){value, nulls, 0, NO_STEP};
}

/* Integers are numerics of scale 0 here. */
static LoweredValue
lower_exact_arithmetic(Lowering *lowering, const Step *step, LoweredValue a, LoweredValue b)
{
	bool multiplies = step->operation == STEP_MULTIPLY;
	LoweredValue result = plain(NO_STEP, join(lowering, LOOP_OR, a.nulls, b.nulls));

	result.scale = multiplies ? a.scale + b.scale : a.scale > b.scale ? a.scale : b.scale;
	if (result.scale > DECIMAL_MAX_SCALE)
		lowering_give_up(lowering);
	if (!multiplies)
	{
		a.value = digits_at(lowering, a, result.scale);
		b.value = digits_at(lowering, b, result.scale);
	}
	result.value = apply(lowering, LOOP_ADD + (step->operation - STEP_ADD), a.value, b.value);
	lowering_limit(lowering, result.value,
				   step->kind == VALUE_INT && step->bits < 64 ? step->bits - 1 : WORD_BITS);
	if (a.display_scale != NO_STEP || b.display_scale != NO_STEP)
	{
		int x = or_literal(lowering, a.display_scale, a.scale);
		int y = or_literal(lowering, b.display_scale, b.scale);

		result.display_scale = multiplies
								   ? apply(lowering, LOOP_ADD, x, y)
								   : choose(lowering, apply(lowering, LOOP_LESS, x, y), y, x);
	}
	return result;
}

static int
is_not_zero(Lowering *lowering, int real)
{
	return lowering_not(lowering, apply_literal(lowering, LOOP_FLOAT_EQUAL, real, 0));
}

/* Operands are finite, so a division by zero shows as a result that is not. */
static LoweredValue
lower_float_arithmetic(Lowering *lowering, const Step *step, LoweredValue a, LoweredValue b)
{
	int nulls = join(lowering, LOOP_OR, a.nulls, b.nulls);
	int value = apply(lowering, LOOP_FLOAT_ADD + (step->operation - STEP_ADD), a.value, b.value);
	int fails = is_not_finite(lowering, value);

	if (step->operation == STEP_MULTIPLY || step->operation == STEP_DIVIDE)
	{
		int has_size = is_not_zero(lowering, a.value);

		has_size = lowering_both(lowering, has_size, is_not_zero(lowering, b.value));

		int vanishes = apply_literal(lowering, LOOP_FLOAT_EQUAL, value, 0);

		fails = apply(lowering, LOOP_OR, fails, lowering_both(lowering, vanishes, has_size));
	}
	note_trouble(lowering, lowering_both(lowering, fails, wanted_rows(lowering, step, nulls)));
	return plain(value, nulls);
}

static LoweredValue
lower_comparison(Lowering *lowering, const Step *step, LoweredValue a, LoweredValue b)
{
	StepOperation operation = step->operation;
	bool of_floats = lowering->program->steps[step->arguments[0]].kind == VALUE_FLOAT;
	bool swaps = operation == STEP_GREATER || operation == STEP_LESS_EQUAL;
	bool negates = operation == STEP_NOT_EQUAL || operation == STEP_LESS_EQUAL ||
				   operation == STEP_GREATER_EQUAL;
	LoopOperation test = operation == STEP_EQUAL || operation == STEP_NOT_EQUAL
							 ? (of_floats ? LOOP_FLOAT_EQUAL : LOOP_EQUAL)
							 : (of_floats ? LOOP_FLOAT_LESS : LOOP_LESS);
	int scale = a.scale > b.scale ? a.scale : b.scale;
	int x = digits_at(lowering, a, scale);
	int y = digits_at(lowering, b, scale);
	int value = apply(lowering, test, swaps ? y : x, swaps ? x : y);

	if (negates)
		value = lowering_not(lowering, value);
	return plain(value, join(lowering, LOOP_OR, a.nulls, b.nulls));
}

/* One operand that decides the result makes it not NULL. */
static LoweredValue
lower_logic(Lowering *lowering, const Step *step, LoweredValue a, LoweredValue b)
{
	int nulls = join(lowering, LOOP_OR, a.nulls, b.nulls);
	bool is_and = step->operation == STEP_AND;

	if (nulls == NO_STEP)
		return plain(apply(lowering, is_and ? LOOP_AND : LOOP_OR, a.value, b.value), NO_STEP);

	int (*decides)(Lowering *, LoweredValue) = is_and ? is_false : is_true;
	int by_a = decides(lowering, a);
	int decided = apply(lowering, LOOP_OR, by_a, decides(lowering, b));
	int undecided = lowering_not(lowering, decided);

	return plain(is_and ? undecided : decided, lowering_both(lowering, nulls, undecided));
}

static bool
is_null_constant(const Step *step)
{
	return step->operation == STEP_CONSTANT && step->is_null;
}

static LoweredValue
lower_select(Lowering *lowering, const Step *step, LoweredValue condition, LoweredValue a)
{
	LoweredValue b = lowered_value(lowering, step->arguments[2]);
	int takes_a = is_true(lowering, condition);
	LoweredValue result = plain(NO_STEP, NO_STEP);

	if (is_null_constant(&lowering->program->steps[step->arguments[1]]))
		a.scale = b.scale;
	if (is_null_constant(&lowering->program->steps[step->arguments[2]]))
		b.scale = a.scale;
	result.scale = a.scale > b.scale ? a.scale : b.scale;
	a.value = digits_at(lowering, a, result.scale);
	result.value = choose(lowering, takes_a, a.value, digits_at(lowering, b, result.scale));
	if (a.nulls != NO_STEP || b.nulls != NO_STEP)
	{
		a.nulls = or_literal(lowering, a.nulls, 0);
		result.nulls = choose(lowering, takes_a, a.nulls, or_literal(lowering, b.nulls, 0));
	}
	if (a.scale != b.scale || a.display_scale != NO_STEP || b.display_scale != NO_STEP)
	{
		a.display_scale = or_literal(lowering, a.display_scale, a.scale);
		result.display_scale = choose(lowering, takes_a, a.display_scale,
									  or_literal(lowering, b.display_scale, b.scale));
	}
	return result;
}

static LoweredValue
lower_unary(Lowering *lowering, const Step *step, LoweredValue a)
{
	switch (step->operation)
	{
		case STEP_NOT:
			return plain(lowering_not(lowering, a.value), a.nulls);
		case STEP_INT_TO_FLOAT:
			return plain(apply(lowering, LOOP_INT_TO_FLOAT, a.value, 0), a.nulls);
		case STEP_IS_TRUE:
			return plain(is_true(lowering, a), NO_STEP);
		case STEP_IS_FALSE:
			return plain(is_false(lowering, a), NO_STEP);
		case STEP_GUARD:
			a.value = is_true(lowering, a);
			if (step->guard != NO_GUARD)
				a.value =
					lowering_both(lowering, a.value, lowered_value(lowering, step->guard).value);
			return plain(a.value, NO_STEP);
		default:
			return a;
	}
}

static LoweredValue
lower_step(Lowering *lowering, int reg)
{
	const Step *step = &lowering->program->steps[reg];

	if (step->operation == STEP_CONSTANT)
	{
		bool has_scale = step->kind == VALUE_NUMERIC && !step->is_null;
		int nulls = step->is_null ? lowering_literal(lowering, 1) : NO_STEP;

		return (LoweredValue){fetch(lowering, LOOP_PARAMETER, reg), nulls,
							  has_scale ? decimal_tag(step->value.word) : 0, NO_STEP};
	}
	if (step->operation == STEP_IS_NULL)
		return plain(or_literal(lowering, lowered_nulls(lowering, step->arguments[0]), 0), NO_STEP);

	LoweredValue a = lowered_value(lowering, step->arguments[0]);

	if (step->argument_count == 1)
		return lower_unary(lowering, step, a);

	LoweredValue b = lowered_value(lowering, step->arguments[1]);

	if (step->operation == STEP_SELECT)
		return lower_select(lowering, step, a, b);
	if (step->operation == STEP_AND || step->operation == STEP_OR)
		return lower_logic(lowering, step, a, b);
	if (is_comparison(step->operation))
		return lower_comparison(lowering, step, a, b);
	return step->kind == VALUE_FLOAT ? lower_float_arithmetic(lowering, step, a, b)
									 : lower_exact_arithmetic(lowering, step, a, b);
}

Lowering *
lowering_begin(const Program *program, const bool *is_loaded, const RegisterShape *shapes,
			   Arena *arena)
{
	Lowering *lowering = arena_new(arena, Lowering, 1);

	lowering->program = program;
	lowering->is_loaded = is_loaded;
	lowering->shapes = shapes;
	lowering->values = arena_new(arena, LoweredValue, program->step_count);
	lowering->trouble = NO_STEP;
	lowering->loop = arena_alloc(arena, sizeof(Loop) + LOOP_MAX_STEPS * sizeof(LoopStep));
	*lowering->loop = (Loop){.simd = simd_active};
	for (int reg = 0; reg < program->step_count; reg++)
		lowering->values[reg] =
			is_loaded[reg] ? plain(NO_STEP, NO_STEP) : lower_step(lowering, reg);
	return lowering;
}

void
lowering_store(Lowering *lowering, int reg)
{
	LoweredValue lowered = lowering->values[reg];
	int word = lowered.value;

	if (lowered.display_scale != NO_STEP)
		lowering_give_up(lowering);
	if (lowering->program->steps[reg].kind == VALUE_NUMERIC)
	{
		lowering_limit(lowering, word, LOWERING_DIGIT_BITS);
		word = apply_literal(lowering, LOOP_SHIFT_LEFT, word, DECIMAL_TAG_BITS);
		word = apply_literal(lowering, LOOP_OR, word, lowered.scale);
	}
	lowering_emit(lowering, (LoopStep){LOOP_STORE, 0, {word}, VALUE_COLUMN(reg)});
	if (lowered.nulls != NO_STEP)
		lowering_emit(lowering, (LoopStep){LOOP_STORE_BYTE, 0, {lowered.nulls}, NULL_COLUMN(reg)});
}

Loop *
lowering_end(Lowering *lowering, const LoopChecks **checks)
{
	*checks = &lowering->checks;
	lowering->checks.loop = lowering->loop;
	lowering->checks.trouble_total =
		lowering_total(lowering, REDUCE_OR, or_literal(lowering, lowering->trouble, 0));
	return lowering->is_given_up ? NULL : lowering->loop;
}

const int64_t *
lowering_parameters(const Program *program, Arena *arena)
{
	int64_t *parameters = arena_new(arena, int64_t, program->step_count);

	for (int reg = 0; reg < program->step_count; reg++)
	{
		const Step *step = &program->steps[reg];

		if (step->operation == STEP_CONSTANT && !step->is_null)
			parameters[reg] =
				step->kind == VALUE_NUMERIC ? decimal_digits(step->value.word) : step->value.word;
	}
	return parameters;
}
