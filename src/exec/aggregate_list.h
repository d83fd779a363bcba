/*
 * The accumulator that keeps all of a group's values, for aggregates that need them all in the end.
 * It takes far less memory for a small group than their own states do.
 */
#ifndef LASER_EXEC_AGGREGATE_LIST_H
#define LASER_EXEC_AGGREGATE_LIST_H

#include "exec/aggregate.h"

#define LIST_PIECE_CAPACITY 64

/* Words or ByteStrings. */
typedef struct ListPiece
{
	struct ListPiece *next; /* the last one's is the first */
	uint64_t nulls;
	int count;
	int capacity;
	int64_t values[];
} ListPiece;

/* One keeps the input's order, and is serial for that. */
extern const AccumulatorMethods list_accumulator;
extern const AccumulatorMethods ordered_list_accumulator;

/* The group's piece after `piece`, or its first after NULL. NULL at the end. */
const ListPiece *list_next_piece(const Accumulator *accumulator, const char *states,
								 const ListPiece *piece);

/* A piece's values, with its NULLs written to `nulls`. */
Vector list_piece_vector(const ListPiece *piece, uint8_t nulls[LIST_PIECE_CAPACITY]);

/* These take lists without NULLs. */
void finish_percentile_discrete(const Finishing *finishing);
void finish_percentile_continuous(const Finishing *finishing);
void finish_mode(const Finishing *finishing);

/* string_agg */
extern const AccumulatorMethods concatenation_accumulator;
void finish_concatenation(const Finishing *finishing);

#endif
