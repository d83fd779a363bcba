/*
 * What an Aggregation is made of.
 *
 * An accumulator is one running quantity in a group's states: a count, a sum, an extreme. A call
 * computes its result from one or more of them, and calls that need the same quantity share it.
 */
#ifndef LASER_EXEC_AGGREGATE_H
#define LASER_EXEC_AGGREGATE_H

#include "exec/aggregate_reduce.h"
#include "exec/aggregation.h"
#include "exec/program_steps.h"
#include "kernels/decimal.h"
#include "kernels/ordering.h"

typedef struct Accumulator Accumulator;
typedef struct AggregateCall AggregateCall;

/* What one lane's accumulators work with. */
typedef struct AggregateLane
{
	Arena *arena;
	Arena *kept;               /* for what states point to */
	Arena scratch;             /* emptied after each batch */
	Arena results;             /* emptied before each finish */
	bool met_backend;          /* see aggregate_each_row() */
	struct WideSum *unsettled; /* sums that point into `scratch` */
} AggregateLane;

/* The rows of a batch that one accumulator takes, without gaps. */
typedef struct Feed
{
	int count;
	char *const *states;
	const Vector *arguments; /* flat */
} Feed;

/* Which rows an accumulator takes, by its first argument. */
typedef enum RowChoice
{
	ROWS_ALL,
	ROWS_NOT_NULL,
	ROWS_NULL
} RowChoice;

typedef struct AccumulatorMethods
{
	int size;      /* of the state, a multiple of 8 */
	bool has_flag; /* it also needs one byte, which is kept apart to save padding */

	void (*update)(const Accumulator *accumulator, AggregateLane *lane, const Feed *feed);

	/* Goes through the pairs in order, and leaves the sources as they are. NULL makes it serial. */
	void (*combine)(const Accumulator *accumulator, AggregateLane *lane, char *const *targets,
					char *const *sources, int count);

	/* Adds the reduction of one or more rows. For numerics that is digits at `scale`. */
	void (*fold)(const Accumulator *accumulator, AggregateLane *lane, char *states, int64_t partial,
				 int scale);
} AccumulatorMethods;

typedef struct AggregateArgument
{
	int output; /* of the aggregation's program */
	ValueKind kind;
} AggregateArgument;

struct Accumulator
{
	const AccumulatorMethods *methods;
	Reduction reduction; /* that `fold` takes, or REDUCE_NONE */
	RowChoice choice;
	int guard; /* an output of the program, or NO_GUARD */
	int argument_count;
	const AggregateArgument *arguments;
	int offset; /* of the state, in a group's states */
	int flag_offset;

	/* For extremes. Of two equal values the later one is kept, unless `keeps_first`. */
	const Ordering *ordering;
	bool is_max;
	bool keeps_first;

	const struct HostedAggregate *hosted;
};

/* One call's results for some groups. The nulls start as zeros. */
typedef struct Finishing
{
	const AggregateCall *call;
	AggregateLane *lane;
	char *const *states;
	int count;
	void *values;
	uint8_t *nulls;
} Finishing;

typedef void (*Finisher)(const Finishing *finishing);

struct AggregateCall
{
	Finisher finish;
	ValueKind kind;
	const Accumulator *main;

	/* The number of values is `rows`, less `null_rows` if that is set. */
	const Accumulator *rows;
	const Accumulator *null_rows;

	/* For the variance family. */
	const Accumulator *squares;
	bool of_sample;
	bool takes_root;

	/* For ordered sets. */
	const Ordering *ordering;
	bool descending;
	double fraction;

	/* For what PostgreSQL computes. */
	const struct HostedAggregate *hosted;

	/* If it is replayed: for each argument its values, then those of each direct one, or NULL. */
	const Accumulator **lists;

	/* The root of `value`, rounded to its display scale. Runs on the backend's thread. */
	Decimal (*square_root)(Decimal value, Arena *arena);
};

struct Aggregation
{
	const Program *program;
	size_t state_size;
	int accumulator_count;
	const Accumulator *const *accumulators;
	int call_count;
	const AggregateCall *calls;
	const struct FusionPlan *fusion; /* NULL if no code is to be generated */
	struct AggregateHost *host; /* where PostgreSQL's own aggregates run; NULL if there is none */
};

#define STATE_OF(type, accumulator, states) ((type *) ((states) + (accumulator)->offset))

ALWAYS_INLINE uint8_t *
aggregate_flag(const Accumulator *accumulator, char *states)
{
	return (uint8_t *) states + accumulator->flag_offset;
}

ALWAYS_INLINE int64_t
aggregate_value_count(const AggregateCall *call, const char *states)
{
	int64_t rows = *STATE_OF(const int64_t, call->rows, states);

	return call->null_rows ? rows - *STATE_OF(const int64_t, call->null_rows, states) : rows;
}

/*
 * Calls `step` for each row below `count`. Once a step has needed the backend's thread, as
 * aggregate_compute() notes in the lane, the remaining steps run there in one hand-over.
 */
typedef void (*RowStep)(void *argument, int row);
void aggregate_each_row(AggregateLane *lane, int count, RowStep step, void *argument);

Decimal aggregate_compute(AggregateLane *lane, DecimalOperation operation, Decimal a, Decimal b,
						  Arena *arena);

/* aggregate_word.c */
extern const AccumulatorMethods count_accumulator;
extern const AccumulatorMethods
	word_accumulator; /* by its reduction: min, max and bit operations */
void finish_count(const Finishing *finishing);

/* aggregate_value.c */
extern const AccumulatorMethods extreme_word_accumulator;
extern const AccumulatorMethods extreme_string_accumulator;
extern const AccumulatorMethods any_word_accumulator;
extern const AccumulatorMethods any_string_accumulator;

/* The flag of a state that is one word or ByteString: what finish_value() reads. */
#define FLAG_EMPTY 0
#define FLAG_NULL 1
#define FLAG_VALUE 2
void finish_value(const Finishing *finishing);

/* aggregate_float.c */
extern const AccumulatorMethods float4_sum_accumulator;
extern const AccumulatorMethods float8_sum_accumulator;
extern const AccumulatorMethods moments_accumulator;

/* Of two arguments. Its state is the doubles that PostgreSQL's final functions expect. */
extern const AccumulatorMethods regression_accumulator;

void finish_float_average(const Finishing *finishing);
void finish_float_variance(const Finishing *finishing);

/* aggregate_sum.c: exact sums of integers or numerics, and of their squares. */
extern const AccumulatorMethods sum_accumulator;
extern const AccumulatorMethods squares_accumulator;

/* Moves what sums keep in the lane's scratch memory to where states are kept. */
void sums_settle(AggregateLane *lane);

/* False if the sum has no value. A box is allocated in the lane's results. */
bool sum_read(const Accumulator *accumulator, AggregateLane *lane, const char *states,
			  Decimal *sum);

void finish_numeric_sum(const Finishing *finishing);
void finish_integer_sum(const Finishing *finishing);
void finish_money_sum(const Finishing *finishing);

/* aggregate_statistics.c */
void finish_numeric_average(const Finishing *finishing);
void finish_numeric_variance(const Finishing *finishing);

#endif
