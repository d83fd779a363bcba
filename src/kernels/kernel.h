/* How a SQL function's loop over a mini-batch is called. */
#ifndef LASER_KERNELS_KERNEL_H
#define LASER_KERNELS_KERNEL_H

#include "kernels/vector.h"
#include "runtime/arena.h"
#include "runtime/failure.h"

/* Row i is values[i & mask]: the mask is all ones for a flat vector, and 0 for a constant. */
typedef struct Operand
{
	const void *values;
	const uint8_t *nulls;
	int mask;
} Operand;

typedef struct KernelCall
{
	const Operand *operands;
	int operand_count;
	int count;

	/*
	 * One byte per row, or NULL. A row marked 1 is not wanted: its operands are arbitrary, it
	 * raises no error, and its result is NULL. At least one row is not marked.
	 */
	const uint8_t *skip;

	void *result;
	Arena *arena; /* for what results point to; they may also point where operands do */

	/* As the call was compiled. */
	int bits;      /* the width of the result's SQL type */
	bool can_fail; /* false if overflow need not be checked */
	int option;
	const void *data;

	/* `nulls` starts as `skip`. To change it a kernel fills `null_room`, and points to that. */
	uint8_t *null_room;
	const uint8_t *nulls;

	uint16_t *deferred;
	int deferred_count;
	Failure *failure; /* where the backend's thread may leave an error, instead of raising it */
} KernelCall;

typedef void (*Kernel)(KernelCall *call);

ALWAYS_INLINE int
next_wanted_row(const KernelCall *call, int row)
{
	if (call->skip != NULL)
		while (row < call->count && call->skip[row])
			row++;
	return row;
}

#define for_each_row(row, call)                                                                    \
	for (int row = next_wanted_row(call, 0); row < (call)->count;                                  \
		 row = next_wanted_row(call, row + 1))

ALWAYS_INLINE int64_t
word_at(const KernelCall *call, int operand, int row)
{
	return ((const int64_t *) call->operands[operand].values)[row & call->operands[operand].mask];
}

ALWAYS_INLINE double
real_at(const KernelCall *call, int operand, int row)
{
	return ((const double *) call->operands[operand].values)[row & call->operands[operand].mask];
}

ALWAYS_INLINE const ByteString *
string_at(const KernelCall *call, int operand, int row)
{
	return (const ByteString *) call->operands[operand].values +
		   (row & call->operands[operand].mask);
}

ALWAYS_INLINE const void *
value_at(const KernelCall *call, int operand, int row, ValueKind kind)
{
	return (const char *) call->operands[operand].values +
		   value_width(kind) * (row & call->operands[operand].mask);
}

static inline void
kernel_return_null(KernelCall *call, int row)
{
	if (call->nulls == NULL)
		call->nulls = memset(call->null_room, 0, call->count);
	call->null_room[row] = 1;
}

/*
 * Leaves a row to PostgreSQL's own function. Kernels do so with whatever is rare, errors included,
 * which keeps them short and their answers exact.
 */
ALWAYS_INLINE void
kernel_defer(KernelCall *call, int row)
{
	call->deferred[call->deferred_count++] = (uint16_t) row;
}

/* Precedes a body that sets *result for one `row` of `call`, or returns false to defer it. */
#define ROW_KERNEL(name, Result)                                                                   \
	ALWAYS_INLINE bool name##_row(const KernelCall *call, int row, Result *result);                \
	void name(KernelCall *call)                                                                    \
	{                                                                                              \
		const KernelCall fixed = *call;                                                            \
                                                                                                   \
		for_each_row (row, &fixed)                                                                 \
			if (!name##_row(&fixed, row, (Result *) fixed.result + row))                           \
				kernel_defer(call, row);                                                           \
	}                                                                                              \
	ALWAYS_INLINE bool name##_row(const KernelCall *call, int row, Result *result)

/* Calls an inline `loop` with the masks of two operands as constants, so that it vectorizes. */
#define WITH_MASKS(loop, a, b, ...)                                                                \
	((a).mask ? ((b).mask ? loop((a).values, -1, (b).values, -1, __VA_ARGS__)                      \
						  : loop((a).values, -1, (b).values, 0, __VA_ARGS__))                      \
			  : ((b).mask ? loop((a).values, 0, (b).values, -1, __VA_ARGS__)                       \
						  : loop((a).values, 0, (b).values, 0, __VA_ARGS__)))

ALWAYS_INLINE bool
fits_bits(int64_t value, int bits)
{
	return (uint64_t) (value ^ (value >> 63)) >> (bits - 1) == 0;
}

#endif
