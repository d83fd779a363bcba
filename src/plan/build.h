/* From a logical plan to operators. */
#ifndef LASER_PLAN_BUILD_H
#define LASER_PLAN_BUILD_H

#include "exec/evaluate.h"
#include "exec/sort.h"
#include "plan/compile.h"
#include "plan/logical.h"

/* The makings of one run of a plan. It allocates in the current memory context. */
typedef struct Builder
{
	LogicalPlan *plan;
	Compiler compiler;
	Run *run;
	List *sources;    /* MorselSources of tables, which have to be ended */
	bool is_for_show; /* only EXPLAIN looks at the operators, so no expression may be evaluated */
} Builder;

/* What an operator's consumer does with it. */
typedef struct Demand
{
	bool may_stop;  /* so nothing that shows, such as an error, may happen ahead of time */
	uint64_t bound; /* it reads no more rows than this */
} Demand;

#define ALL_ROWS ((Demand){false, NO_LIMIT})

/* The operator delivers `rel->needed`, in the order of the columns' numbers. */
Operator *build_rel(Builder *builder, Rel *rel, Demand demand);

/* What share of a laser table's rows pass, going by a few of its row groups. Negative if unknown.
 */
double sample_scan(Builder *builder, Rel *scan, List *conditions);

/* Whether the type's values are integers without gaps, in their own order. */
bool is_number_line(Oid type);

/* The rest is for the files that build one kind of operator. */

Shape shape_of(const Builder *builder, const List *columns);
OperatorBase base_of(const Builder *builder, Rel *rel);

/* Where a column is among those that `rel` delivers. */
int position_in(const Rel *rel, int column);

/* Where each of `columns` is in `among`. */
int *positions_of(const List *columns, const List *among);

/* Where the columns that `rel` delivers are among its input's. */
int *passed_columns(const Rel *rel);

/* The keys of a sort or a limit. */
SortOrder compile_order(const Builder *builder, const Rel *rel);

/* Ends a program, and notes for EXPLAIN what it has PostgreSQL do. */
const Program *finish_program(Rel *rel, ProgramBuilder *program);

/* Guards the rest of the program with the conditions in turn, and returns the last guard. */
int open_guards(ProgramBuilder *program, const List *conditions);

Operator *build_table_scan(Builder *builder, Rel *scan);
Operator *build_row_scan(Builder *builder, Rel *source, Demand demand);
Operator *build_join(Builder *builder, Rel *join, Demand demand);
Operator *build_aggregate(Builder *builder, Rel *aggregate);

/* The equality of a grouping key. */
const KeyClass *key_class_of(Builder *builder, const Key *key);

#endif
