/* Calls of functions of numbers, with the bounds of their results. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/fmgroids.h"

#include "kernels/decimal.h"
#include "kernels/functions.h"
#include "plan/compile_steps.h"

typedef struct Range
{
	__int128 low;
	__int128 high;
} Range;

static Range
range_of(const Step *step)
{
	return (Range){step->minimum, step->maximum};
}

static bool
is_bounded(const Step *step)
{
	return step->minimum != INT64_MIN && step->maximum != INT64_MAX;
}

static bool
range_holds(Range range, int64 value)
{
	return range.low <= value && value <= range.high;
}

/* Gives `step` these bounds, and says so, if they are within its own. */
static bool
narrow_to(Step *step, Range range)
{
	if (range.low < step->minimum || range.high > step->maximum)
		return false;
	step->minimum = (int64) range.low;
	step->maximum = (int64) range.high;
	return true;
}

static Range
range_of_result(StepOperation operation, Range a, Range b)
{
	__int128 a_size = Max(a.high, -a.low);
	__int128 b_size = Max(b.high, -b.low);

	switch (operation)
	{
		case STEP_ADD:
			return (Range){a.low + b.low, a.high + b.high};
		case STEP_SUBTRACT:
			return (Range){a.low - b.high, a.high - b.low};
		case STEP_MULTIPLY:
			return (Range){
				Min(Min(a.low * b.low, a.low * b.high), Min(a.high * b.low, a.high * b.high)),
				Max(Max(a.low * b.low, a.low * b.high), Max(a.high * b.low, a.high * b.high))};
		case STEP_DIVIDE:
			if (b.low > 0)
				return (Range){Min(a.low / b.low, 0), Max(a.high / b.low, 0)};
			return b.high < -1 ? (Range){-a_size / 2, a_size / 2} : (Range){-a_size, a_size};
		default:
			return (Range){a.low < 0 ? 1 - b_size : 0, b_size - 1};
	}
}

static void
describe_int_result(Step *step, const Step *a, const Step *b)
{
	if (step->operation >= STEP_DIVIDE && range_holds(range_of(b), 0))
		step->can_fail = true;
	else
		step->can_fail =
			!narrow_to(step, range_of_result(step->operation, range_of(a), range_of(b)));
}

/* The digits of a bounded numeric at a greater scale. False if that passes 64 bits. */
static bool
range_at_scale(const Step *step, int scale, Range *range)
{
	*range = range_of(step);
	return is_bounded(step) && decimal_shift(&range->low, scale - step->scale) &&
		   decimal_shift(&range->high, scale - step->scale) && range->low > INT64_MIN &&
		   range->high < INT64_MAX;
}

/* Numeric's own limit of 131072 digits is not counted as a way to fail. */
static void
describe_decimal_result(Step *step, const Step *a, const Step *b)
{
	static const Oid functions[] = {F_NUMERIC_ADD, F_NUMERIC_SUB, F_NUMERIC_MUL, F_NUMERIC_DIV,
									F_NUMERIC_MOD};
	bool is_product = step->operation == STEP_MULTIPLY;
	int scale = is_product ? a->scale + b->scale : Max(a->scale, b->scale);
	Range x;
	Range y;

	step_set_fallback(step, functions[step->operation - STEP_ADD], InvalidOid);
	step->can_fail = step->operation >= STEP_DIVIDE && range_holds(range_of(b), 0);
	step->per_entry = step->operation >= STEP_DIVIDE;
	if (step->operation >= STEP_DIVIDE || a->scale == UNKNOWN_SCALE || b->scale == UNKNOWN_SCALE ||
		scale > DECIMAL_MAX_SCALE)
		return;
	step->scale = scale;
	if (range_at_scale(a, is_product ? a->scale : scale, &x) &&
		range_at_scale(b, is_product ? b->scale : scale, &y))
		narrow_to(step, range_of_result(step->operation, x, y));
}

static int
emit_arithmetic(const Call *call, StepOperation operation, int left, int right)
{
	Step step = step_of_type(operation, call->type, -1);
	const Step *a = &call->builder->steps[left];
	const Step *b = &call->builder->steps[right];

	if (step.kind == VALUE_INT)
		describe_int_result(&step, a, b);
	else if (step.kind == VALUE_NUMERIC)
		describe_decimal_result(&step, a, b);
	else
		step.can_fail = true;
	return emit(call->builder, step, ARGUMENTS(left, right));
}

int
lower_same(const Call *call)
{
	return call->registers[0];
}

int
lower_arithmetic(const Call *call)
{
	return emit_arithmetic(call, call->function->option, call->registers[0], call->registers[1]);
}

int
lower_minus(const Call *call)
{
	Step zero = step_of_type(STEP_CONSTANT, call->type, -1);

	zero.minimum = zero.maximum = 0;
	if (zero.kind == VALUE_NUMERIC)
		zero.scale = 0;
	return emit_arithmetic(call, STEP_SUBTRACT, emit(call->builder, zero, 0, NULL),
						   call->registers[0]);
}

int
lower_int_cast(const Call *call)
{
	Step step = kernel_step(call);
	Range range = range_of(&call->builder->steps[call->registers[0]]);

	if (step.kind == VALUE_INT)
		return narrow_to(&step, range) ? call->registers[0] : emit_call(call, step);
	step.operation = step.kind == VALUE_NUMERIC ? STEP_INT_TO_NUMERIC : STEP_INT_TO_FLOAT;
	if (step.kind == VALUE_NUMERIC)
	{
		step.scale = 0;
		narrow_to(&step, range);
	}
	return emit(call->builder, step, ARGUMENTS(call->registers[0]));
}

static void
describe_rounded(Step *step, const Step *source, int scale)
{
	Range range = range_of(source);

	step->scale = scale;
	if (source->scale == UNKNOWN_SCALE || !is_bounded(source))
		return;
	if (scale < source->scale)
		range = (Range){range.low / decimal_powers[source->scale - scale] - 1,
						range.high / decimal_powers[source->scale - scale] + 1};
	else if (!range_at_scale(source, scale, &range))
		return;
	narrow_to(step, range);
}

int
lower_decimal_round(const Call *call)
{
	Step step = kernel_step(call);
	const Step *places = call->argument_count > 1 ? constant_argument(call, 1) : NULL;
	int64 scale = call->argument_count == 1 ? 0 : places != NULL ? places->value.word : -1;

	if (scale >= 0 && scale <= DECIMAL_MAX_SCALE)
		describe_rounded(&step, &call->builder->steps[call->registers[0]], (int) scale);
	return emit_call(call, step);
}

int
lower_decimal_fit(const Call *call)
{
	const Step *typmod = constant_argument(call, 1);
	int precision;
	int scale;

	if (typmod == NULL || !numeric_typmod_parts((int32) typmod->value.word, &precision, &scale) ||
		precision > DECIMAL_MAX_SCALE || scale > DECIMAL_MAX_SCALE)
		return NO_REGISTER;

	/* A source may also be infinite, which no declared precision holds; so this can always fail. */
	Step step = step_of_type(STEP_KERNEL, NUMERICOID, (int32) typmod->value.word);

	step.kernel = decimal_fit;
	step.option = scale;
	step.data = &decimal_powers[precision];
	step.can_fail = true;
	return emit_call(call, step);
}

int
lower_decimal_to_float(const Call *call)
{
	Step step = kernel_step(call);

	step.can_fail = !is_bounded(&call->builder->steps[call->registers[0]]);
	return emit_call(call, step);
}
