#include "emit.h"

/* The arguments of a LoopFunction. */
enum
{
	COLUMNS,
	PARAMETERS,
	TOTALS,
	SLOTS,
	PARTIALS,
	COPY_WORDS,
	COUNT,
	ARGUMENT_COUNT
};

typedef struct Emitter
{
	const Loop *loop;
	LLVMContextRef context;
	LLVMBuilderRef builder;
	LLVMValueRef function;
	LLVMTypeRef word;

	/* About the pass over the rows that is being emitted. */
	int width;
	LLVMTypeRef words;
	LLVMTypeRef reals;
	LLVMValueRef row;

	/*
	 * For each step, what is made before the pass: a column's address, a parameter's vector, or
	 * the variable that holds a total.
	 */
	LLVMValueRef prepared[LOOP_MAX_STEPS];
	LLVMValueRef values[LOOP_MAX_STEPS];
} Emitter;

static LLVMValueRef
argument(const Emitter *emitter, int number)
{
	return LLVMGetParam(emitter->function, number);
}

static LLVMValueRef
word_constant(const Emitter *emitter, int64_t number)
{
	return LLVMConstInt(emitter->word, (uint64_t) number, false);
}

static LLVMTypeRef
integer_type(const Emitter *emitter, int bits)
{
	return LLVMIntTypeInContext(emitter->context, bits);
}

/* The address of `base[index]`, where that is an array of `element`, for an access of `type`. */
static LLVMValueRef
address_of(const Emitter *emitter, LLVMValueRef base, LLVMTypeRef element, LLVMValueRef index,
		   LLVMTypeRef type)
{
	LLVMBuilderRef builder = emitter->builder;
	LLVMValueRef array = LLVMBuildBitCast(builder, base, LLVMPointerType(element, 0), "");

	return LLVMBuildBitCast(builder, LLVMBuildGEP2(builder, element, array, &index, 1, ""),
							LLVMPointerType(type, 0), "");
}

static LLVMTypeRef
element_of(LLVMTypeRef type)
{
	return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? LLVMGetElementType(type) : type;
}

/* A vector starts at element `index`, and may lie at any address. */
static LLVMValueRef
load(const Emitter *emitter, LLVMTypeRef type, LLVMValueRef base, LLVMValueRef index)
{
	LLVMValueRef value = LLVMBuildLoad2(
		emitter->builder, type, address_of(emitter, base, element_of(type), index, type), "");

	LLVMSetAlignment(value, 1);
	return value;
}

static void
store(const Emitter *emitter, LLVMValueRef value, LLVMValueRef base, LLVMValueRef index)
{
	LLVMTypeRef type = LLVMTypeOf(value);

	LLVMSetAlignment(LLVMBuildStore(emitter->builder, value,
									address_of(emitter, base, element_of(type), index, type)),
					 1);
}

/* Element i of the result is element `places[i]` of `a` and `b` laid end to end. */
static LLVMValueRef
shuffle(const Emitter *emitter, LLVMValueRef a, LLVMValueRef b, const int *places, int count)
{
	LLVMValueRef mask[LOOP_MAX_WIDTH];

	for (int i = 0; i < count; i++)
		mask[i] = LLVMConstInt(integer_type(emitter, 32), places[i], false);
	return LLVMBuildShuffleVector(emitter->builder, a, b, LLVMConstVector(mask, count), "");
}

static LLVMValueRef
broadcast(const Emitter *emitter, LLVMValueRef word)
{
	static const int firsts[LOOP_MAX_WIDTH] = {0};
	LLVMValueRef vector = LLVMBuildInsertElement(emitter->builder, LLVMConstNull(emitter->words),
												 word, word_constant(emitter, 0), "");

	return shuffle(emitter, vector, vector, firsts, emitter->width);
}

static LLVMValueRef
reduce(const Emitter *emitter, Reduction reduction, LLVMValueRef a, LLVMValueRef b)
{
	static const LLVMOpcode opcodes[] = {[REDUCE_SUM] = LLVMAdd,
										 [REDUCE_AND] = LLVMAnd,
										 [REDUCE_OR] = LLVMOr,
										 [REDUCE_XOR] = LLVMXor};
	LLVMBuilderRef builder = emitter->builder;

	if (reduction != REDUCE_MIN && reduction != REDUCE_MAX)
		return LLVMBuildBinOp(builder, opcodes[reduction], a, b, "");

	LLVMIntPredicate keeps = reduction == REDUCE_MIN ? LLVMIntSLT : LLVMIntSGT;

	return LLVMBuildSelect(builder, LLVMBuildICmp(builder, keeps, a, b, ""), a, b, "");
}

static LLVMValueRef
as_words(const Emitter *emitter, LLVMValueRef narrow)
{
	return LLVMBuildZExt(emitter->builder, narrow, emitter->words, "");
}

static LLVMValueRef
emit_float_operation(const Emitter *emitter, LoopOperation operation, LLVMValueRef a,
					 LLVMValueRef b)
{
	static const LLVMOpcode opcodes[] = {[LOOP_FLOAT_ADD] = LLVMFAdd,
										 [LOOP_FLOAT_SUBTRACT] = LLVMFSub,
										 [LOOP_FLOAT_MULTIPLY] = LLVMFMul,
										 [LOOP_FLOAT_DIVIDE] = LLVMFDiv};
	LLVMBuilderRef builder = emitter->builder;

	if (operation == LOOP_INT_TO_FLOAT)
		return LLVMBuildBitCast(builder, LLVMBuildSIToFP(builder, a, emitter->reals, ""),
								emitter->words, "");
	a = LLVMBuildBitCast(builder, a, emitter->reals, "");
	b = LLVMBuildBitCast(builder, b, emitter->reals, "");
	if (operation == LOOP_FLOAT_EQUAL || operation == LOOP_FLOAT_LESS)
		return as_words(emitter,
						LLVMBuildFCmp(builder,
									  operation == LOOP_FLOAT_EQUAL ? LLVMRealOEQ : LLVMRealOLT, a,
									  b, ""));
	return LLVMBuildBitCast(builder, LLVMBuildBinOp(builder, opcodes[operation], a, b, ""),
							emitter->words, "");
}

static LLVMValueRef
emit_operation(const Emitter *emitter, const LoopStep *step)
{
	static const LLVMOpcode opcodes[] = {
		[LOOP_ADD] = LLVMAdd,        [LOOP_SUBTRACT] = LLVMSub,    [LOOP_MULTIPLY] = LLVMMul,
		[LOOP_AND] = LLVMAnd,        [LOOP_OR] = LLVMOr,           [LOOP_XOR] = LLVMXor,
		[LOOP_SHIFT_LEFT] = LLVMShl, [LOOP_SHIFT_RIGHT] = LLVMAShr};
	LLVMBuilderRef builder = emitter->builder;
	LLVMValueRef a = emitter->values[step->operands[0]];
	LLVMValueRef b = emitter->values[step->operands[1]];

	if (step->operation >= LOOP_FLOAT_ADD)
		return emit_float_operation(emitter, step->operation, a, b);
	if (step->operation == LOOP_SELECT)
		return LLVMBuildSelect(
			builder, LLVMBuildICmp(builder, LLVMIntNE, a, LLVMConstNull(emitter->words), ""), b,
			emitter->values[step->operands[2]], "");
	if (step->operation == LOOP_EQUAL || step->operation == LOOP_LESS)
		return as_words(
			emitter, LLVMBuildICmp(builder, step->operation == LOOP_EQUAL ? LLVMIntEQ : LLVMIntSLT,
								   a, b, ""));
	return LLVMBuildBinOp(builder, opcodes[step->operation], a, b, "");
}

static LLVMValueRef
emit_step(const Emitter *emitter, const LoopStep *step, LLVMValueRef prepared)
{
	LLVMBuilderRef builder = emitter->builder;
	LLVMTypeRef bytes = LLVMVectorType(integer_type(emitter, 8), emitter->width);
	LLVMValueRef operand = emitter->values[step->operands[0]];

	switch (step->operation)
	{
		case LOOP_LITERAL:
		case LOOP_PARAMETER:
			return prepared;
		case LOOP_LOAD:
			return load(emitter, emitter->words, prepared, emitter->row);
		case LOOP_LOAD_BYTE:
			return as_words(emitter, load(emitter, bytes, prepared, emitter->row));
		case LOOP_STORE:
			store(emitter, operand, prepared, emitter->row);
			return NULL;
		case LOOP_STORE_BYTE:
			store(emitter, LLVMBuildTrunc(builder, operand, bytes, ""), prepared, emitter->row);
			return NULL;
		case LOOP_TOTAL:
			LLVMBuildStore(builder,
						   reduce(emitter, step->reduction,
								  LLVMBuildLoad2(builder, emitter->words, prepared, ""), operand),
						   prepared);
			return NULL;
		case LOOP_PARTIAL:
			return operand;
		default:
			return emit_operation(emitter, step);
	}
}

/* Turns `count` vectors of one column each into vectors that hold whole rows, one after another. */
static void
transpose(const Emitter *emitter, LLVMValueRef *vectors, int count)
{
	int width = emitter->width;

	for (int round = 1; round < count; round *= 2)
	{
		LLVMValueRef zipped[LOOP_MAX_WIDTH];

		for (int i = 0; i < count; i++)
		{
			int places[LOOP_MAX_WIDTH];

			for (int lane = 0; lane < width; lane++)
				places[lane] = i % 2 * width / 2 + lane / 2 + lane % 2 * width;
			zipped[i] = shuffle(emitter, vectors[i / 2], vectors[i / 2 + count / 2], places, width);
		}
		memcpy(vectors, zipped, count * sizeof(LLVMValueRef));
	}
}

/* Updates `count` neighbouring partials with one vector operation per row. */
static void
emit_partial_vectors(Emitter *emitter, int first, int count, const LLVMValueRef *slot_starts)
{
	const LoopStep *step = &emitter->loop->steps[first];
	LLVMValueRef *vectors = &emitter->values[first];

	transpose(emitter, vectors, count);
	for (int row = 0; row < emitter->width; row++)
	{
		LLVMValueRef holder = vectors[row * count / emitter->width];
		LLVMValueRef index = word_constant(emitter, step->number);
		int places[LOOP_MAX_WIDTH];

		for (int i = 0; i < count; i++)
			places[i] = row * count % emitter->width + i;

		LLVMValueRef addition = shuffle(emitter, holder, holder, places, count);
		LLVMValueRef before = load(emitter, LLVMTypeOf(addition), slot_starts[row], index);

		store(emitter, reduce(emitter, step->reduction, before, addition), slot_starts[row], index);
	}
}

/* Where the partials of the pass's row number `row` are. */
static LLVMValueRef
slot_start(const Emitter *emitter, int row)
{
	LLVMBuilderRef builder = emitter->builder;
	LLVMValueRef place = word_constant(emitter, row);
	LLVMValueRef slot = load(emitter, integer_type(emitter, 16), argument(emitter, SLOTS),
							 LLVMBuildAdd(builder, emitter->row, place, ""));
	LLVMValueRef copy =
		address_of(emitter, argument(emitter, PARTIALS), emitter->word,
				   LLVMBuildMul(builder, argument(emitter, COPY_WORDS), place, ""), emitter->word);
	LLVMValueRef offset = LLVMBuildMul(builder, LLVMBuildZExt(builder, slot, emitter->word, ""),
									   word_constant(emitter, emitter->loop->slot_words), "");

	return address_of(emitter, copy, emitter->word, offset, emitter->word);
}

static void
emit_partials(Emitter *emitter)
{
	const LoopStep *steps = emitter->loop->steps;
	int step_count = emitter->loop->step_count;
	LLVMValueRef slot_starts[LOOP_MAX_WIDTH];

	for (int row = 0; row < emitter->width; row++)
		slot_starts[row] = slot_start(emitter, row);
	for (int first = 0, count; first < step_count; first += count)
	{
		count = 1;
		if (steps[first].operation != LOOP_PARTIAL)
			continue;
		while (count < emitter->width && first + count < step_count &&
			   steps[first + count].operation == LOOP_PARTIAL &&
			   steps[first + count].reduction == steps[first].reduction)
			count++;
		emit_partial_vectors(emitter, first, count, slot_starts);
	}
}

static LLVMValueRef
total_index(const Emitter *emitter, const LoopStep *step)
{
	return word_constant(emitter, step->number * LOOP_MAX_WIDTH);
}

/* Variables stand first in the function, where LLVM looks for those that it can put in registers.
 */
static LLVMValueRef
new_variable(const Emitter *emitter, LLVMValueRef initial)
{
	LLVMBuilderRef builder = emitter->builder;
	LLVMBasicBlockRef here = LLVMGetInsertBlock(builder);
	LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(emitter->function);

	LLVMPositionBuilder(builder, entry, LLVMGetFirstInstruction(entry));

	LLVMValueRef variable = LLVMBuildAlloca(builder, LLVMTypeOf(initial), "");

	LLVMPositionBuilderAtEnd(builder, here);
	LLVMBuildStore(builder, initial, variable);
	return variable;
}

static LLVMValueRef
prepare_step(const Emitter *emitter, const LoopStep *step)
{
	LLVMValueRef number = word_constant(emitter, step->number);

	switch (step->operation)
	{
		case LOOP_LITERAL:
			return broadcast(emitter, number);
		case LOOP_PARAMETER:
			return broadcast(emitter,
							 load(emitter, emitter->word, argument(emitter, PARAMETERS), number));
		case LOOP_LOAD:
		case LOOP_LOAD_BYTE:
		case LOOP_STORE:
		case LOOP_STORE_BYTE:
			return load(emitter, LLVMTypeOf(argument(emitter, COLUMNS)), argument(emitter, COLUMNS),
						number);
		case LOOP_TOTAL:
			return new_variable(emitter, load(emitter, emitter->words, argument(emitter, TOTALS),
											  total_index(emitter, step)));
		default:
			return NULL;
	}
}

/* Takes `width` rows at a time from the variable `next_row` on, while that many are left. */
static void
emit_pass(Emitter *emitter, int width, LLVMValueRef next_row)
{
	const Loop *loop = emitter->loop;
	LLVMBuilderRef builder = emitter->builder;
	LLVMBasicBlockRef test = LLVMAppendBasicBlockInContext(emitter->context, emitter->function, "");
	LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(emitter->context, emitter->function, "");
	LLVMBasicBlockRef done = LLVMAppendBasicBlockInContext(emitter->context, emitter->function, "");

	emitter->width = width;
	emitter->words = LLVMVectorType(emitter->word, width);
	emitter->reals = LLVMVectorType(LLVMDoubleTypeInContext(emitter->context), width);
	for (int i = 0; i < loop->step_count; i++)
		emitter->prepared[i] = prepare_step(emitter, &loop->steps[i]);
	LLVMBuildBr(builder, test);

	LLVMPositionBuilderAtEnd(builder, test);
	emitter->row = LLVMBuildLoad2(builder, emitter->word, next_row, "");

	LLVMValueRef end = LLVMBuildAdd(builder, emitter->row, word_constant(emitter, width), "");

	LLVMBuildCondBr(builder, LLVMBuildICmp(builder, LLVMIntSLE, end, argument(emitter, COUNT), ""),
					body, done);

	LLVMPositionBuilderAtEnd(builder, body);
	for (int i = 0; i < loop->step_count; i++)
		emitter->values[i] = emit_step(emitter, &loop->steps[i], emitter->prepared[i]);
	if (loop->slot_words > 0)
		emit_partials(emitter);
	LLVMBuildStore(builder, end, next_row);
	LLVMBuildBr(builder, test);

	LLVMPositionBuilderAtEnd(builder, done);
	for (int i = 0; i < loop->step_count; i++)
		if (loop->steps[i].operation == LOOP_TOTAL)
			store(emitter, LLVMBuildLoad2(builder, emitter->words, emitter->prepared[i], ""),
				  argument(emitter, TOTALS), total_index(emitter, &loop->steps[i]));
}

LLVMValueRef
emit_loop(LLVMModuleRef module, const char *name, const Loop *loop, int width)
{
	LLVMContextRef context = LLVMGetModuleContext(module);
	Emitter emitter = {.loop = loop,
					   .context = context,
					   .builder = LLVMCreateBuilderInContext(context),
					   .word = LLVMInt64TypeInContext(context)};
	LLVMTypeRef types[ARGUMENT_COUNT];

	for (int i = 0; i < ARGUMENT_COUNT; i++)
		types[i] = i < COPY_WORDS ? LLVMPointerType(integer_type(&emitter, 8), 0) : emitter.word;
	emitter.function = LLVMAddFunction(
		module, name,
		LLVMFunctionType(LLVMVoidTypeInContext(context), types, ARGUMENT_COUNT, false));
	LLVMPositionBuilderAtEnd(emitter.builder,
							 LLVMAppendBasicBlockInContext(context, emitter.function, ""));

	LLVMValueRef next_row = new_variable(&emitter, word_constant(&emitter, 0));

	emit_pass(&emitter, width, next_row);
	emit_pass(&emitter, 1, next_row);
	LLVMBuildRetVoid(emitter.builder);
	LLVMDisposeBuilder(emitter.builder);
	return emitter.function;
}
