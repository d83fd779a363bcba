/* A fixed set of words or of byte strings, for IN lists. */
#ifndef LASER_KERNELS_KEY_SET_H
#define LASER_KERNELS_KEY_SET_H

#include "kernels/kernel.h"

typedef struct KeySet KeySet;

/* `keys` are `count` words or ByteStrings, at least one. Long strings are not copied. */
const KeySet *key_set_create(ValueKind kind, const void *keys, int count, Arena *arena);

/* The data is a KeySet, or else a second operand, a constant, points to one. */
void key_set_contains(KernelCall *call);

#endif
