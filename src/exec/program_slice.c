/* Dropping the steps that no output needs, and sharing buffers among the others. */
#include "exec/program_steps.h"

#define UNUSED (-1)

/* The last step that reads each register; `step_count` for an output. */
static void
find_last_uses(const Program *program, const int *outputs, int output_count, int *last_use)
{
	for (int i = 0; i < program->step_count; i++)
		last_use[i] = UNUSED;
	for (int i = 0; i < output_count; i++)
		last_use[outputs[i]] = program->step_count;
	for (int i = program->step_count - 1; i >= 0; i--)
	{
		const Step *step = &program->steps[i];

		if (last_use[i] == UNUSED)
			continue;
		for (int a = 0; a < step->argument_count; a++)
			if (last_use[step->arguments[a]] == UNUSED)
				last_use[step->arguments[a]] = i;
		if (step->guard != NO_GUARD && last_use[step->guard] == UNUSED)
			last_use[step->guard] = i;
	}
}

typedef struct Slicer
{
	Program *slice;
	int *last_use;
	int *renumbered;
	int *free_buffers;
	int free_count;
} Slicer;

/* The new number of a register that step `reader` reads. After its last read its buffer is free. */
static int
read_register(Slicer *slicer, int number, int reader)
{
	if (slicer->last_use[number] == reader)
	{
		slicer->last_use[number] = UNUSED;
		slicer->free_buffers[slicer->free_count++] =
			slicer->slice->steps[slicer->renumbered[number]].buffer;
	}
	return slicer->renumbered[number];
}

Program *
program_slice(const Program *program, const int *outputs, int output_count,
			  void *(*allocate)(size_t size))
{
	int count = program->step_count;
	size_t numbers = 3 * (size_t) count + output_count;

	for (int i = 0; i < count; i++)
		numbers += program->steps[i].argument_count;

	Program *slice = allocate(sizeof(Program));
	int *room = allocate(sizeof(int) * numbers);
	Slicer slicer = {slice, room, room + count, room + 2 * count, 0};

	*slice = (Program){.steps = allocate(sizeof(Step) * count),
					   .outputs = room + 3 * count,
					   .output_count = output_count};
	room = slice->outputs + output_count;
	find_last_uses(program, outputs, output_count, slicer.last_use);
	for (int i = 0; i < count; i++)
	{
		if (slicer.last_use[i] == UNUSED)
			continue;

		Step step = program->steps[i];

		step.buffer = slicer.free_count > 0 ? slicer.free_buffers[--slicer.free_count]
											: slice->buffer_count++;
		step.arguments = room;
		for (int a = 0; a < step.argument_count; a++)
			*room++ = read_register(&slicer, program->steps[i].arguments[a], i);
		if (step.guard != NO_GUARD)
			step.guard = read_register(&slicer, step.guard, i);
		slicer.renumbered[i] = slice->step_count;
		slice->steps[slice->step_count++] = step;
	}
	for (int i = 0; i < output_count; i++)
		slice->outputs[i] = slicer.renumbered[outputs[i]];
	return slice;
}
