/* Statistics of whole columns, kept as groups are sealed. */
#ifndef LASER_STORAGE_SKETCH_H
#define LASER_STORAGE_SKETCH_H

#include "codec/chunk.h"
#include "storage/page.h"

/* Fills the counts and registers. Any thread may call it. */
void sketch_chunk(Sketch *sketch, const ChunkInput *input);

/* Merges one sketch per column into the table's. Needs the layout latch. */
void sketches_add(Relation relation, const Sketch *sketches, int column_count);

/* Moves the sketches to free blocks before `limit`, if there are any. Needs the layout latch. */
void sketches_move_before(Relation relation, BlockNumber limit);

#endif
