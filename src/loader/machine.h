/* What the server may use of the machine, its control group's limits included. */
#ifndef LASER_LOADER_MACHINE_H
#define LASER_LOADER_MACHINE_H

int machine_cores(void);
double machine_memory_bytes(void);

#endif
