/* Reading columns out of heap tuples, on any thread. */
#ifndef LASER_BRIDGE_HEAP_TUPLES_H
#define LASER_BRIDGE_HEAP_TUPLES_H

#include "access/tupdesc.h"

#include "exec/morsel.h"

typedef struct TupleFormat TupleFormat;

typedef struct TuplePage
{
	const char *bytes;
	const uint16 *places; /* where its wanted tuples start */
	int count;
} TuplePage;

/* On the backend's thread. */
TupleFormat *tuple_format(TupleDesc descriptor, int column_count, const AttrNumber *attributes);

/* Finds each wanted field of each tuple. Values are only converted when they are read. */
void tuples_locate(const TupleFormat *format, const TuplePage *pages, int page_count,
				   Morsel *morsel);

#endif
