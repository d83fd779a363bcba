/* Collects Datums of one type as an Arrow array. Backend only. */
#ifndef LASER_LAKE_ARRAY_BUILDER_H
#define LASER_LAKE_ARRAY_BUILDER_H

#include "access/tupdesc.h"

#include "lake/library.h"

typedef struct ArrayBuilder ArrayBuilder;

/* A builder of rows, which are a struct. It allocates in the current memory context. */
ArrayBuilder *row_builder_create(TupleDesc descriptor, bool is_orc);

/* Returns about how many bytes the builder now holds. */
size_t row_builder_add(ArrayBuilder *rows, const Datum *values, const bool *nulls);

ArrowSchema *array_builder_schema(ArrayBuilder *builder);

/* Empties the builder. The array lasts until the next row is added. */
ArrowArray *array_builder_take(ArrayBuilder *builder);

#endif
