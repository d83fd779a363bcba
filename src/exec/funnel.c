#include "exec/funnel.h"

#include "exec/spill.h"

/* How far a lane may run ahead. It starts at one batch, for consumers that want few rows. */
#define MAX_BATCHES_AHEAD 64
#define MAX_BYTES_AHEAD ((size_t) 8 << 20)

typedef struct Parcel
{
	struct Parcel *next;
	Arena arena; /* holds the parcel too */
	uint64_t morsel;
	Batch batch;
} Parcel;

typedef struct Tributary
{
	Operator *input;
	Lane lane;
	Cursor *cursor;
	int quota;

	Parcel *first;
	Parcel *last;
	int parcels;
	size_t bytes;

	bool ended;
	bool failed;
	Failure failure;
} Tributary;

typedef struct Funnel
{
	Operator op;
	Operator *source;
	Tributary *tributaries;
	Parcel *delivered;
} Funnel;

static void
funnel_prepare(Operator *op)
{
	Funnel *funnel = (Funnel *) op;

	operator_prepare(funnel->source);
	if (funnel->source->lanes == 1)
	{
		op->input = funnel->source;
		return;
	}
	funnel->tributaries = arena_new(&op->arenas[0], Tributary, funnel->source->lanes);
	for (int i = 0; i < funnel->source->lanes; i++)
		funnel->tributaries[i] =
			(Tributary){.input = funnel->source, .lane = lane_start(op->run, i), .quota = 1};
}

static void
add_parcel(Tributary *tributary, const Batch *batch)
{
	Arena arena = {.pool = tributary->lane.run->pool};
	Parcel *parcel = arena_new(&arena, Parcel, 1);

	parcel->morsel = tributary->lane.morsel;
	parcel->batch = batch_copy(batch, tributary->input->shape, &arena);
	parcel->arena = arena;
	if (tributary->first == NULL)
		tributary->first = parcel;
	else
		tributary->last->next = parcel;
	tributary->last = parcel;
	tributary->parcels++;
	tributary->bytes += arena.held;
}

static void
run_ahead(void *argument)
{
	Tributary *tributary = argument;
	size_t room = spill_buffer_size(tributary->lane.run);

	if (room > MAX_BYTES_AHEAD)
		room = MAX_BYTES_AHEAD;
	if (tributary->cursor == NULL)
		tributary->cursor = operator_open(tributary->input, &tributary->lane);
	while (tributary->parcels < tributary->quota && tributary->bytes < room)
	{
		const Batch *batch = cursor_next(tributary->cursor);

		if (batch == NULL)
		{
			tributary->ended = true;
			return;
		}
		add_parcel(tributary, batch);
		crew_checkpoint();
	}
	if (tributary->quota < MAX_BATCHES_AHEAD)
		tributary->quota *= 4;
}

static void
fill_lane(void *argument, int number)
{
	Tributary *tributary = &((Funnel *) argument)->tributaries[number];

	if (tributary->ended || attempt(run_ahead, tributary, &tributary->failure))
		return;
	if (!failure_is_about_data(&tributary->failure))
		fail_with(&tributary->failure);
	tributary->failed = tributary->ended = true;
}

static uint64_t
next_morsel(const Tributary *tributary)
{
	return tributary->first != NULL ? tributary->first->morsel : tributary->lane.morsel;
}

/* The lane whose rows come next, or might once it has run on; NULL at the end. */
static Tributary *
earliest(Funnel *funnel)
{
	Tributary *best = NULL;

	for (int i = 0; i < funnel->source->lanes; i++)
	{
		Tributary *tributary = &funnel->tributaries[i];

		if (tributary->first == NULL && tributary->ended && !tributary->failed)
			continue;
		if (best == NULL || next_morsel(tributary) < next_morsel(best))
			best = tributary;
	}
	return best;
}

static void
free_parcel(Parcel *parcel)
{
	Arena arena = parcel->arena;

	arena_release(&arena);
}

static const Batch *
funnel_next(Cursor *cursor)
{
	Funnel *funnel = (Funnel *) cursor->op;
	Tributary *tributary;

	if (cursor->input != NULL)
		return cursor_next(cursor->input);
	if (funnel->delivered != NULL)
		free_parcel(funnel->delivered);
	funnel->delivered = NULL;

	while ((tributary = earliest(funnel)) != NULL && tributary->first == NULL)
	{
		if (tributary->failed)
			fail_with(&tributary->failure);
		crew_run(funnel->source->lanes, fill_lane, funnel);
	}
	if (tributary == NULL)
		return NULL;
	funnel->delivered = tributary->first;
	tributary->first = funnel->delivered->next;
	tributary->parcels--;
	tributary->bytes -= funnel->delivered->arena.held;
	return &funnel->delivered->batch;
}

static void
funnel_finish(Operator *op)
{
	Funnel *funnel = (Funnel *) op;

	if (funnel->tributaries == NULL)
		return;
	for (int i = 0; i < funnel->source->lanes; i++)
		lane_end(&funnel->tributaries[i].lane);
	operator_finish(funnel->source);
}

static const OperatorMethods funnel_methods = {
	.prepare = funnel_prepare,
	.cursor_size = sizeof(Cursor),
	.next = funnel_next,
	.finish = funnel_finish,
};

Operator *
funnel_create(Operator *input)
{
	OperatorBase base = {.run = input->run, .shape = input->shape};
	Funnel *funnel = operator_create(base, &funnel_methods, sizeof(Funnel));

	funnel->source = input;
	return &funnel->op;
}
