/* Spill files as PostgreSQL's temporary files, which go with the transaction or at a restart. */
#ifndef LASER_BRIDGE_SPILL_DEVICE_H
#define LASER_BRIDGE_SPILL_DEVICE_H

#include "exec/spill.h"

extern const SpillDevice temporary_files;

#endif
