/*
 * Hashing into a fresh table takes all of its page faults within a few thousand keys, with no
 * checkpoint between them. Taking them in order beforehand keeps the query quick to cancel. It
 * is also faster: no two lanes clear the same page, and none is first mapped for reading only.
 */
#ifndef LASER_RUNTIME_PREFAULT_H
#define LASER_RUNTIME_PREFAULT_H

#include <stddef.h>

/* Writes a zero to each page, so call it first. On a worker's thread `lanes` must be 1. */
void prefault(void *table, size_t size, int lanes);

#endif
