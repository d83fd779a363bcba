#include "kernels/selection.h"

static uint16_t counting[BATCH_CAPACITY];

const uint16_t *const all_rows = counting;

__attribute__((constructor)) static void
count_rows(void)
{
	for (int row = 0; row < BATCH_CAPACITY; row++)
		counting[row] = (uint16_t) row;
}
