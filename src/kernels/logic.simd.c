/* Three-valued logic, tests for NULL, choices and guards. A boolean under a NULL is any word. */
#include "kernels/operators.h"

static const uint8_t no_marks[BATCH_CAPACITY];

static const uint8_t *
marks_or_none(const uint8_t *marks)
{
	return marks != NULL ? marks : no_marks;
}

static void
negate(KernelCall *call)
{
	const int64_t *values = call->operands[0].values;
	int64_t *restrict result = call->result;
	int count = call->count;

	for (int i = 0; i < count; i++)
		result[i] = values[i] ^ 1;
}

ALWAYS_INLINE void
connect_words(const int64_t *a, int a_mask, const int64_t *b, int b_mask, bool is_or, int count,
			  int64_t *restrict result)
{
	for (int i = 0; i < count; i++)
		result[i] = is_or ? a[i & a_mask] | b[i & b_mask] : a[i & a_mask] & b[i & b_mask];
}

ALWAYS_INLINE void
connect_with_nulls(const int64_t *a, int a_mask, const int64_t *b, int b_mask,
				   const KernelCall *call, int64_t *restrict result, uint8_t *restrict nulls)
{
	const uint8_t *a_nulls = marks_or_none(call->operands[0].nulls);
	const uint8_t *b_nulls = marks_or_none(call->operands[1].nulls);
	uint8_t neutral = !call->option;
	int count = call->count;

	for (int i = 0; i < count; i++)
	{
		uint8_t decided = ((((uint8_t) a[i & a_mask] ^ neutral) & ~a_nulls[i]) |
						   (((uint8_t) b[i & b_mask] ^ neutral) & ~b_nulls[i])) &
						  1;

		result[i] = decided ^ neutral;
		nulls[i] = (a_nulls[i] | b_nulls[i]) & ~decided;
	}
}

static void
connect(KernelCall *call)
{
	Operand a = call->operands[0];
	Operand b = call->operands[1];

	if (a.nulls == NULL && b.nulls == NULL)
	{
		WITH_MASKS(connect_words, a, b, call->option, call->count, call->result);
		return;
	}
	WITH_MASKS(connect_with_nulls, a, b, call, call->result, call->null_room);
	call->nulls = call->null_room;
}

static void
is_null(KernelCall *call)
{
	const uint8_t *nulls = marks_or_none(call->operands[0].nulls);
	int64_t *restrict result = call->result;
	int count = call->count;

	for (int i = 0; i < count; i++)
		result[i] = nulls[i];
}

static void
is_truth(KernelCall *call)
{
	const int64_t *values = call->operands[0].values;
	const uint8_t *nulls = marks_or_none(call->operands[0].nulls);
	int64_t *restrict result = call->result;
	int64_t opposite = !call->option;
	int count = call->count;

	for (int i = 0; i < count; i++)
		result[i] = (values[i] ^ opposite) & (nulls[i] ^ 1);
}

/* Marks the rows in which `condition` is not true, or that are marked in `skip`. */
static void
mark_untrue(const Operand *condition, const uint8_t *skip, int count, uint8_t *restrict marks)
{
	const int64_t *values = condition->values;
	const uint8_t *nulls = marks_or_none(condition->nulls);

	if (condition->mask == 0)
		for (int i = 0; i < count; i++)
			marks[i] = (~values[0] & 1) | nulls[i] | skip[i];
	else
		for (int i = 0; i < count; i++)
			marks[i] = (~(uint8_t) values[i] & 1) | nulls[i] | skip[i];
}

static void
select_nulls(KernelCall *call, const uint8_t *untrue)
{
	const uint8_t *a = marks_or_none(call->operands[1].nulls);
	const uint8_t *b = marks_or_none(call->operands[2].nulls);
	uint8_t *restrict nulls = call->null_room;
	int count = call->count;

	if (a == no_marks && b == no_marks)
		return;
	for (int i = 0; i < count; i++)
		nulls[i] = (a[i] & ~untrue[i]) | (b[i] & untrue[i]);
	call->nulls = nulls;
}

ALWAYS_INLINE void
blend_words(const int64_t *a, int a_mask, const int64_t *b, int b_mask, const uint8_t *untrue,
			int count, int64_t *restrict result)
{
	for (int i = 0; i < count; i++)
		result[i] = a[i & a_mask] ^ ((a[i & a_mask] ^ b[i & b_mask]) & -(int64_t) untrue[i]);
}

static void
select_words(KernelCall *call)
{
	uint8_t untrue[BATCH_CAPACITY];

	mark_untrue(&call->operands[0], no_marks, call->count, untrue);
	WITH_MASKS(blend_words, call->operands[1], call->operands[2], untrue, call->count,
			   call->result);
	select_nulls(call, untrue);
}

static void
select_bytes(KernelCall *call)
{
	uint8_t untrue[BATCH_CAPACITY];
	ByteString *restrict result = call->result;
	int count = call->count;

	mark_untrue(&call->operands[0], no_marks, count, untrue);
	for (int i = 0; i < count; i++)
		result[i] = *string_at(call, 1 + untrue[i], i);
	select_nulls(call, untrue);
}

static int
count_marks(const uint8_t *marks, int count)
{
	uint16_t marked = 0;

	for (int i = 0; i < count; i++)
		marked += marks[i];
	return marked;
}

static int
guard(const Operand *condition, const uint8_t *skip, int count, int64_t *restrict passed,
	  uint8_t *excluded)
{
	mark_untrue(condition, marks_or_none(skip), count, excluded);
	for (int i = 0; i < count; i++)
		passed[i] = excluded[i] ^ 1;
	return count_marks(excluded, count);
}

static int
merge_marks(const uint8_t *a, const uint8_t *b, int count, uint8_t *result)
{
	if (result != a)
		memcpy(result, a, count);
	if (b != NULL)
		for (int i = 0; i < count; i++)
			result[i] |= b[i];
	return count_marks(result, count);
}

const LogicKernels SIMD_NAME(logic_kernels) = {.negate = negate,
											   .connect = connect,
											   .is_null = is_null,
											   .is_truth = is_truth,
											   .select_words = select_words,
											   .select_bytes = select_bytes,
											   .guard = guard,
											   .merge_marks = merge_marks};
