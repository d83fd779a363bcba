/* Small areas of shared memory that need no preloading. */
#ifndef LASER_LOADER_SHARED_H
#define LASER_LOADER_SHARED_H

/*
 * Finds an area, or makes it from zeros and `init`, which runs under AddinShmemInitLock and must
 * not fail. If the server has no room left, the area is this process's own.
 */
void *shared_attach(const char *name, size_t size, void (*init)(void *area, void *argument),
					void *argument);

/* Reports it if an area could not be shared. */
void shared_require(int error_level);

#endif
