#include "runtime/prefault.h"

#include "runtime/crew.h"

#define PAGE ((size_t) 4096)
#define PAGES_PER_CHECKPOINT 512

/* Smaller tables fault in too quickly to hold up a cancel. */
#define SMALLEST_TABLE ((size_t) 16 << 20)

typedef struct Pages
{
	char *start;
	size_t count;
	int lanes;
} Pages;

static void
touch_slice(void *argument, int lane)
{
	const Pages *pages = argument;
	size_t end = pages->count * (lane + 1) / pages->lanes;

	for (size_t page = pages->count * lane / pages->lanes; page < end; page++)
	{
		if (page % PAGES_PER_CHECKPOINT == 0)
			crew_checkpoint();
		pages->start[page * PAGE] = 0;
	}
}

void
prefault(void *table, size_t size, int lanes)
{
	Pages pages = {table, size / PAGE, lanes};

	if (size < SMALLEST_TABLE)
		return;
	if (lanes == 1)
		touch_slice(&pages, 0);
	else
		crew_run(lanes, touch_slice, &pages);
}
