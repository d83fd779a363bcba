#include "runtime/prefault.h"

#include "runtime/crew.h"

#define PAGE ((size_t) 4096)
#define SLICE ((size_t) 2 << 20) /* a huge page */

/* The pool has written the zeros of smaller tables itself. */
#define SMALLEST_TABLE ((size_t) 1 << 20)

typedef struct Pages
{
	char *start;
	size_t size;
	int lanes;
} Pages;

static void
touch_slices(void *argument, int lane)
{
	const Pages *pages = argument;

	for (size_t first = lane * SLICE; first < pages->size; first += pages->lanes * SLICE)
	{
		crew_checkpoint();
		for (size_t at = first; at < first + SLICE && at < pages->size; at += PAGE)
			pages->start[at] = 0;
	}
}

void
prefault(void *table, size_t size, int lanes)
{
	Pages pages = {table, size, size > SLICE ? lanes : 1};

	if (size < SMALLEST_TABLE)
		return;
	if (pages.lanes == 1)
		touch_slices(&pages, 0);
	else
		crew_run(lanes, touch_slices, &pages);
}
