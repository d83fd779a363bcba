/*
 * The JIT library's entry: optimizes a loop's IR, and has ORC link its machine code.
 *
 * A fatal error in LLVM would abort the backend, and its handlers are PostgreSQL's to set. So each
 * module is verified first, and calls nothing outside itself.
 */
#include <inttypes.h>
#include <stdio.h>

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>

#include "emit.h"

/* The IR is vectorized already. More passes take several times as long, and gain nothing. */
#if LLVM_VERSION_MAJOR >= 18
#define PASSES "sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg"
#else
#define PASSES "sroa,early-cse,instcombine,simplifycfg"
#endif

typedef struct InstructionSet
{
	int width;
	const char *features;
} InstructionSet;

static const InstructionSet instruction_sets[] = {
	[SIMD_BASELINE] = {2, ""},
	[SIMD_AVX2] = {4, "+avx2,+bmi2"},
	[SIMD_AVX512] = {8, "+avx2,+bmi2,+avx512f,+avx512bw,+avx512dq,+avx512vl"}};

static LLVMOrcLLJITRef linker;
static LLVMTargetMachineRef machines[sizeof(instruction_sets) / sizeof(InstructionSet)];
static uint64_t loops_compiled;

static bool
succeeded(LLVMErrorRef error)
{
	if (error != NULL)
		LLVMConsumeError(error);
	return error == NULL;
}

/* Look-ups return their errors too. ORC's default is to print them. */
static void
drop_error(void *argument, LLVMErrorRef error)
{
	LLVMConsumeError(error);
}

static bool
start_linker(void)
{
	if (LLVMInitializeNativeTarget() || LLVMInitializeNativeAsmPrinter() ||
		!succeeded(LLVMOrcCreateLLJIT(&linker, NULL)))
		return false;
	LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(linker), drop_error,
											NULL);
	return true;
}

static LLVMTargetMachineRef
machine_for(SimdLevel level)
{
	const char *triple = LLVMOrcLLJITGetTripleString(linker);
	LLVMTargetRef target;

	if (machines[level] == NULL && !LLVMGetTargetFromTriple(triple, &target, NULL))
		machines[level] = LLVMCreateTargetMachine(
			target, triple, "", instruction_sets[level].features, LLVMCodeGenLevelDefault,
			LLVMRelocDefault, LLVMCodeModelJITDefault);
	return machines[level];
}

static bool
optimize(LLVMModuleRef module, LLVMTargetMachineRef machine)
{
	LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
	bool optimized = succeeded(LLVMRunPasses(module, PASSES, machine, options));

	LLVMDisposePassBuilderOptions(options);
	return optimized;
}

/* A context keeps every type and constant that it has seen, so each loop gets its own. */
static LLVMMemoryBufferRef
make_object(const Loop *loop, const char *name, LLVMTargetMachineRef machine)
{
	LLVMContextRef context = LLVMContextCreate();
	LLVMModuleRef module = LLVMModuleCreateWithNameInContext(name, context);
	LLVMMemoryBufferRef object = NULL;
	char *message = NULL;

	LLVMSetTarget(module, LLVMOrcLLJITGetTripleString(linker));
	LLVMSetDataLayout(module, LLVMOrcLLJITGetDataLayoutStr(linker));

	LLVMValueRef function = emit_loop(module, name, loop, instruction_sets[loop->simd].width);
	unsigned nounwind = LLVMGetEnumAttributeKindForName("nounwind", strlen("nounwind"));

	/* Without this, unwind tables would be registered with the C++ runtime for each loop. */
	LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
							LLVMCreateEnumAttribute(context, nounwind, 0));
	if (!LLVMVerifyModule(module, LLVMReturnStatusAction, NULL) && optimize(module, machine))
		LLVMTargetMachineEmitToMemoryBuffer(machine, module, LLVMObjectFile, &message, &object);
	LLVMDisposeMessage(message);
	LLVMDisposeModule(module);
	LLVMContextDispose(context);
	return object;
}

static LoopFunction
compile(const Loop *loop, void **handle)
{
	if (linker == NULL && !start_linker())
		return NULL;

	char name[32];
	LLVMTargetMachineRef machine = machine_for(loop->simd);

	snprintf(name, sizeof(name), "laser_loop_%" PRIu64, loops_compiled++);

	LLVMMemoryBufferRef object = machine != NULL ? make_object(loop, name, machine) : NULL;
	LLVMOrcExecutorAddress address;

	if (object == NULL)
		return NULL;
	*handle = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(linker));
	if (!succeeded(LLVMOrcLLJITAddObjectFileWithRT(linker, *handle, object)) ||
		!succeeded(LLVMOrcLLJITLookup(linker, &address, name)))
		return NULL;
	return (LoopFunction) (uintptr_t) address;
}

static void
release(void *handle)
{
	succeeded(LLVMOrcResourceTrackerRemove(handle));
	LLVMOrcReleaseResourceTracker(handle);
	LLVMOrcSymbolStringPoolClearDeadEntries(
		LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(linker)));
}

__attribute__((visibility("default"))) const LoopCompiler laser_loop_compiler = {compile, release};
