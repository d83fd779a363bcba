/* What the files of the expression compiler share. */
#ifndef LASER_PLAN_COMPILE_STEPS_H
#define LASER_PLAN_COMPILE_STEPS_H

#include "exec/program_steps.h"
#include "kernels/operators.h"
#include "plan/compile.h"

/* What a function that compiles something returns to leave it to PostgreSQL. */
#define NO_REGISTER (-1)

/* The rows for which a part of an expression is evaluated. Its guard is made when first needed. */
typedef struct Scope
{
	struct Scope *outer;
	int tested; /* a register */
	StepOperation test;
	bool is_negated;
	int guard;
} Scope;

struct ProgramBuilder
{
	Compiler *compiler; /* NULL if the steps are only to be looked at */
	Arena *arena;       /* for constants */
	List *inputs;
	List *outputs;
	Step *steps;
	int step_count;
	int step_capacity;
	Scope *scope;       /* NULL for all rows */
	List *outer_scopes; /* per open guard */
	List *backend_calls;
	bool has_parameter; /* one has been met, so a constant may be one that the planner never saw */
};

/* compile.c */

#define ARGUMENTS(...) ((int) lengthof(((int[]){__VA_ARGS__}))), ((int[]){__VA_ARGS__})

/* False if `typmod` gives no scale, or a negative one. */
bool numeric_typmod_parts(int32 typmod, int *precision, int *scale);

/* Any expression that compile.h allows. Returns the register. */
int compile_whole(ProgramBuilder *builder, Expr *expression);

/* Returns the output's position. */
int add_output(ProgramBuilder *builder, int result);

/* A step with the kind, width and bounds of a SQL type. */
Step step_of_type(StepOperation operation, Oid type, int32 typmod);

/* Adds `step` in the current scope, or finds its equal. Returns the register. */
int emit(ProgramBuilder *builder, Step step, int argument_count, const int *arguments);

int emit_boolean(ProgramBuilder *builder, StepOperation operation, int argument_count,
				 const int *arguments);
int emit_constant(ProgramBuilder *builder, Oid type, Datum datum, bool is_null);

/* A kernel that neither fails nor defers. Without a kernel this returns `argument`. */
int emit_conversion(ProgramBuilder *builder, Kernel kernel, ValueKind kind, int argument);

/* A scope inside the current one: the rows in which `test` of a register holds, or does not. */
Scope *scope_where(ProgramBuilder *builder, int tested, StepOperation test, bool is_negated);

/* compile_expression.c */

/* `expression` holds no volatile function. */
int compile_expression(ProgramBuilder *builder, Expr *expression);

/* Compiles `expression`, and returns a leaf that stands for the result. */
Expr *compile_to_leaf(ProgramBuilder *builder, Expr *expression);

/* Whether it is a Param that stands for a Scalar. */
bool param_is_scalar(const Node *node);

/* NO_REGISTER, with nothing compiled, unless callable_native_function() finds the function. */
int compile_call(ProgramBuilder *builder, Oid function, Oid type, Oid collation, List *arguments);

/* native_function(), if the user may execute it. */
const struct NativeFunction *callable_native_function(const ProgramBuilder *builder, Oid function);

/* compile_functions.c */

/* How the operands of a comparison come to be of one kind and order. */
typedef enum Compared
{
	NOT_COMPARED,
	AS_THEY_ARE,
	AS_TEXT,
	AS_PADDED_TEXT,
	AS_INTERVALS,
	AS_DATE_AND_TIMESTAMP,
	AS_TIMESTAMP_AND_DATE
} Compared;

#define MOST_NATIVE_ARGUMENTS 4

typedef struct Call Call;

/* A row of the table of SQL functions that laser computes itself. */
typedef struct NativeFunction
{
	Oid oid;
	int (*lower)(const Call *call); /* returns a register, or NO_REGISTER */
	Kernel kernel;
	int option;
	bool can_fail;
	Compared compared;
} NativeFunction;

struct Call
{
	ProgramBuilder *builder;
	const NativeFunction *function;
	Oid type;
	Oid collation;
	int argument_count;
	Expr *arguments[MOST_NATIVE_ARGUMENTS]; /* leaves */
	int registers[MOST_NATIVE_ARGUMENTS];
};

/* NULL if there is no such row. */
const NativeFunction *native_function(Oid function);

/* A step for the function's kernel, with the row's option. */
Step kernel_step(const Call *call);

/* Adds a step that takes the call's arguments, and may defer rows to the function itself. */
int emit_call(const Call *call, Step step);

/* NULL unless the argument is a constant other than NULL. */
const Step *constant_argument(const Call *call, int argument);

/* compile_numbers.c */

int lower_same(const Call *call);
int lower_arithmetic(const Call *call); /* the option is a StepOperation */
int lower_minus(const Call *call);
int lower_int_cast(const Call *call);
int lower_decimal_round(const Call *call);
int lower_decimal_fit(const Call *call);
int lower_decimal_to_float(const Call *call);

/* compile_text.c */

int lower_text(const Call *call);
int lower_text_length(const Call *call);
int lower_text_search(const Call *call);
int lower_text_bounded(const Call *call); /* it can fail only by its third argument */
int lower_text_case(const Call *call);

/* The option of these is made of the following. */
#define MATCH_NEGATED 1
#define MATCH_IGNORES_CASE 2
#define MATCH_CAPTURES 4
int lower_like(const Call *call);
int lower_regex_test(const Call *call);
int lower_regex_part(const Call *call);
int lower_regex_replace(const Call *call);

/* compile_calendar.c. The zoned ones work in the connection's time zone. */

int lower_calendar(const Call *call);
int lower_zoned(const Call *call);
int lower_named_zone(const Call *call);
int lower_field(const Call *call);
int lower_zoned_field(const Call *call);
int lower_time_format(const Call *call);

/* compile_comparison.c */

int lower_comparison(const Call *call); /* the option is a Comparison */

/* Whether equal text has equal bytes. */
bool collation_is_deterministic(Oid collation);

/* Whether every finite value of the typmod is an inline Decimal. */
bool numeric_typmod_is_inline(int32 typmod, int *scale);

/* Kernels that turn each side of an equality into a key, or NULL where it is one. */
typedef struct Keying
{
	ValueKind kind;
	Kernel sides[2];
} Keying;

/* False if that takes PostgreSQL. */
bool keying_for(const NativeFunction *equality, ValueKind kind, Oid collation, int32 left_typmod,
				int32 right_typmod, Keying *keying);

int compile_array_comparison(ProgramBuilder *builder, ScalarArrayOpExpr *comparison);

/* compile_ordering.c */

/* NULL if only PostgreSQL knows that collation. */
const Ordering *native_text_ordering(Oid collation, bool ignores_padding);

/* compile_backend.c */

/* The data of a STEP_BACKEND begins with this. */
typedef struct BackendWork
{
	List *names; /* String nodes, for EXPLAIN */
} BackendWork;

/* Has PostgreSQL evaluate the top of `expression`; if it is volatile, all of it. */
int compile_on_backend(ProgramBuilder *builder, Expr *expression, bool is_volatile);

bool step_can_throw(const Step *step);

/* Lets `step` defer rows to a SQL function that takes the same arguments. */
void step_set_fallback(Step *step, Oid function, Oid collation);

#endif
