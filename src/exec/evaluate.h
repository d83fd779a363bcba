/* Filters and projections: the operator that takes each batch through programs. */
#ifndef LASER_EXEC_EVALUATE_H
#define LASER_EXEC_EVALUATE_H

#include "exec/operator.h"
#include "exec/program.h"

#define NO_OUTPUT (-1)

typedef struct Evaluation
{
	const Program *program;
	int condition;      /* the output that says which rows stay, or NO_OUTPUT */
	const int *columns; /* the output for each of the operator's columns */
} Evaluation;

/*
 * Every input row goes through each of the evaluations. When one fails on a row, the rows before
 * that one are still delivered first. With `row_by_row`, no row is evaluated before it is asked
 * for.
 */
Operator *evaluate_create(OperatorBase base, Operator *input, const Evaluation *evaluations,
						  int evaluation_count, bool row_by_row);

/* Lists the rows in which a guard's output is true. */
int guard_rows(const Vector *guard, int count, uint16_t rows[SELECTION_CAPACITY]);

#endif
