/* The way to the library that holds everything of LLVM. */
#ifndef LASER_BRIDGE_JIT_LIBRARY_H
#define LASER_BRIDGE_JIT_LIBRARY_H

#include "exec/loop.h"

/* NULL if laser was built without LLVM, or LLVM is not installed. Any thread may call it. */
const LoopCompiler *jit_library_load(void);

#endif
