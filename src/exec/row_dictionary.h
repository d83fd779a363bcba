/* Dictionary encoding, after the fact, of a string column of packed rows. */
#ifndef LASER_EXEC_ROW_DICTIONARY_H
#define LASER_EXEC_ROW_DICTIONARY_H

#include "exec/rows.h"

/*
 * Replaces each row's string by its code, and returns the dictionary as a vector without codes.
 * If there are too many values it changes nothing, and the vector has no `values`.
 */
Vector rows_encode(const RowLayout *layout, int column, const RowStore *rows,
				   uint64_t dictionary_id, Arena *arena);

/* rows_read() for an encoded column. */
Vector rows_read_codes(const RowLayout *layout, int column, const Vector *dictionary,
					   char *const *rows, int count, VectorBuffer *buffer);

#endif
