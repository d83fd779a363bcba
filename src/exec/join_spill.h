/*
 * A join whose build side went to partitions in a file. The probe side follows, and each lane then
 * joins partitions on its own. One that still does not fit, such as that of a very common key, is
 * loaded a part at a time, and its probe rows are read again for each part.
 */
#ifndef LASER_EXEC_JOIN_SPILL_H
#define LASER_EXEC_JOIN_SPILL_H

#include "exec/join_table.h"

typedef struct JoinSpill JoinSpill;
typedef struct JoinPass JoinPass;

/* Drains the probe side. */
JoinSpill *join_spill_create(JoinTable *table, Operator *probe, const Program *probe_keys);

JoinPass *join_pass_create(JoinSpill *spill, Lane *lane);

/* The next part of the build side, or NULL. The one before is gone. */
JoinTable *join_pass_next_table(JoinPass *pass);

/*
 * The next probe rows for the current part, or NULL. If its partition has several parts, `*notes`
 * is a byte for each row that starts as 0 and is kept from part to part; otherwise it is NULL.
 */
const Batch *join_pass_next_probe(JoinPass *pass, uint8_t **notes);

bool join_pass_has_more_parts(const JoinPass *pass);

#endif
