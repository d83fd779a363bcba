/* From a Loop to LLVM's IR. */
#ifndef LASER_LLVM_EMIT_H
#define LASER_LLVM_EMIT_H

#include <llvm-c/Core.h>

#include "exec/loop.h"

/*
 * Adds a LoopFunction to `module`. It takes `width` rows at a time, a power of two up to
 * LOOP_MAX_WIDTH, as vectors; nothing in it is particular to a processor.
 */
LLVMValueRef emit_loop(LLVMModuleRef module, const char *name, const Loop *loop, int width);

#endif
