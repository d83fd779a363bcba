/*
 * Aggregates over frames. Rows with one frame share its state, which is made in one of three ways:
 *
 * - A frame that only grows is the frame before it plus the new rows.
 * - Any other is combined from the states of single rows and of aligned runs of 2, 4, 8... rows.
 *   Those are made when a frame first needs them, so that no other row can raise an error.
 * - States that cannot be combined take a frame's rows one by one, and start over unless it has
 *   only grown.
 */
#ifndef LASER_EXEC_WINDOW_AGGREGATES_H
#define LASER_EXEC_WINDOW_AGGREGATES_H

#include "exec/window_frame.h"

typedef struct FrameAggregator FrameAggregator;

FrameAggregator *frame_aggregator_start(const WindowAggregation *aggregation, const Frame *frame,
										Lane *lane);

/* One vector per call, which lasts until the next batch. Batches come in order. */
const Vector *frame_aggregator_run(FrameAggregator *aggregator, const WindowBatch *batch);

/* As aggregation_stop(). */
void frame_aggregator_stop(FrameAggregator *aggregator);

#endif
