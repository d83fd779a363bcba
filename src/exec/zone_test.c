#include "exec/zone_test.h"

bool
zone_test_allows(const ZoneTest *test, Shape shape, const Morsel *morsel)
{
	const MorselColumn *column = &morsel->columns[test->column];
	Span zone = {column->min, column->max};

	if (column->form != COLUMN_ENCODED || (test->passes_nulls && column->null_count > 0))
		return true;
	if (!column->has_range)
		return test->span_count > 0 && column->null_count < morsel->row_count;
	if (shape.kinds[test->column] == VALUE_BYTES)
		zone = (Span){prefix_word(zone.low), prefix_word(zone.high)};
	for (int i = 0; i < test->span_count; i++)
		if (test->spans[i].low <= zone.high && test->spans[i].high >= zone.low)
			return true;
	return false;
}
