/* How a SQL function's loop over a mini-batch is called. */
#ifndef LASER_KERNELS_KERNEL_H
#define LASER_KERNELS_KERNEL_H

#include "kernels/vector.h"
#include "runtime/arena.h"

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
	uint8_t *null_room; /* for kernel_return_null() */
	uint8_t *nulls;     /* set by kernel_return_null() */
	int bits;           /* the width of the result's SQL type */
	const void *data;   /* prepared when the call was compiled */
	Arena *arena;       /* for what results point to; they may also point where operands do */
} KernelCall;

typedef void (*Kernel)(KernelCall *call);

#define for_each_row(row, call)                                                                    \
	for (int row = 0, row##_end = (call)->count; row < row##_end; row++)                           \
		if ((call)->skip == NULL || !(call)->skip[row])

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

static inline void
kernel_return_null(KernelCall *call, int row)
{
	if (call->nulls == NULL)
	{
		call->nulls = call->null_room;
		if (call->skip == NULL)
			memset(call->nulls, 0, call->count);
		else
			memmove(call->nulls, call->skip, call->count);
	}
	call->nulls[row] = 1;
}

#endif
