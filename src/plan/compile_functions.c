/* The SQL functions that laser computes itself. docs/functions.md is made from this table. */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/fmgroids.h"

#include "kernels/functions.h"
#include "kernels/regex.h"
#include "plan/compile_steps.h"
#include "plan/native_functions.h"

Step
kernel_step(const Call *call)
{
	Step step = step_of_type(STEP_KERNEL, call->type, -1);

	step.kernel = call->function->kernel;
	step.option = call->function->option;
	step.can_fail = call->function->can_fail;
	return step;
}

int
emit_call(const Call *call, Step step)
{
	step_set_fallback(&step, call->function->oid, call->collation);
	return emit(call->builder, step, call->argument_count, call->registers);
}

const Step *
constant_argument(const Call *call, int argument)
{
	const Step *step = &call->builder->steps[call->registers[argument]];

	return step->operation == STEP_CONSTANT && !step->is_null ? step : NULL;
}

static int
lower_kernel(const Call *call)
{
	return emit_call(call, kernel_step(call));
}

#define ROW(function, ...)                                                                         \
	{                                                                                              \
		.oid = (function), .lower = __VA_ARGS__                                                    \
	}
#define FAILS .can_fail = true
#define KERNEL(function, ...) ROW(function, lower_kernel, .kernel = __VA_ARGS__)
#define TEXT(function, ...) ROW(function, lower_text, .kernel = __VA_ARGS__)
#define CALENDAR(function, ...) ROW(function, lower_calendar, .kernel = __VA_ARGS__)
#define ZONED(function, ...) ROW(function, lower_zoned, .kernel = __VA_ARGS__)
#define SAME(function) ROW(function, lower_same)
#define OPERATION(function, operation) ROW(function, lower_arithmetic, .option = (operation))

#define ARITHMETIC(prefix)                                                                         \
	OPERATION(prefix##PL, STEP_ADD), OPERATION(prefix##MI, STEP_SUBTRACT),                         \
		OPERATION(prefix##MUL, STEP_MULTIPLY), OPERATION(prefix##DIV, STEP_DIVIDE)

#define BITS(prefix)                                                                               \
	KERNEL(prefix##AND, int_bits, BIT_AND), KERNEL(prefix##OR, int_bits, BIT_OR),                  \
		KERNEL(prefix##XOR, int_bits, BIT_XOR), KERNEL(prefix##SHL, int_bits, BIT_SHIFT_LEFT),     \
		KERNEL(prefix##SHR, int_bits, BIT_SHIFT_RIGHT)

#define COMPARISON(function, comparison, how)                                                      \
	ROW(function, lower_comparison, .option = (comparison), .compared = (how))
#define WITH_INSTANT(function, comparison, how)                                                    \
	ZONED(function, local_compare_instant, (comparison) | (how))

#define EQUALITIES(row, prefix, suffix, how)                                                       \
	row(prefix##EQ##suffix, COMPARE_EQUAL, how), row(prefix##NE##suffix, COMPARE_NOT_EQUAL, how)
#define INEQUALITIES(row, prefix, suffix, how)                                                     \
	row(prefix##LT##suffix, COMPARE_LESS, how), row(prefix##LE##suffix, COMPARE_LESS_EQUAL, how),  \
		row(prefix##GT##suffix, COMPARE_GREATER, how),                                             \
		row(prefix##GE##suffix, COMPARE_GREATER_EQUAL, how)
#define ALL_SIX(row, prefix, suffix, how)                                                          \
	EQUALITIES(row, prefix, suffix, how), INEQUALITIES(row, prefix, suffix, how)
#define COMPARISONS(prefix) ALL_SIX(COMPARISON, prefix, , AS_THEY_ARE)

/* After the kernel comes its option. */
static const NativeFunction functions[] = {
	/* Comparisons */
	COMPARISONS(F_BOOL),
	COMPARISONS(F_INT2),
	COMPARISONS(F_INT4),
	COMPARISONS(F_INT8),
	COMPARISONS(F_INT24),
	COMPARISONS(F_INT28),
	COMPARISONS(F_INT42),
	COMPARISONS(F_INT48),
	COMPARISONS(F_INT82),
	COMPARISONS(F_INT84),
	COMPARISONS(F_FLOAT4),
	COMPARISONS(F_FLOAT8),
	COMPARISONS(F_FLOAT48),
	COMPARISONS(F_FLOAT84),
	COMPARISONS(F_NUMERIC_),
	COMPARISONS(F_CASH_),
	COMPARISONS(F_DATE_),
	COMPARISONS(F_TIME_),
	COMPARISONS(F_TIMESTAMP_),
	COMPARISONS(F_TIMESTAMPTZ_),
	COMPARISONS(F_UUID_),
	COMPARISONS(F_BYTEA),
	EQUALITIES(COMPARISON, F_ENUM_, , AS_THEY_ARE),
	EQUALITIES(COMPARISON, F_OID, , AS_THEY_ARE),
	EQUALITIES(COMPARISON, F_CHAR, , AS_THEY_ARE),
	EQUALITIES(COMPARISON, F_TEXT, , AS_TEXT),
	INEQUALITIES(COMPARISON, F_TEXT_, , AS_TEXT),
	INEQUALITIES(COMPARISON, F_TEXT_PATTERN_, , AS_THEY_ARE),
	ALL_SIX(COMPARISON, F_BPCHAR, , AS_PADDED_TEXT),
	ALL_SIX(COMPARISON, F_INTERVAL_, , AS_INTERVALS),
	ALL_SIX(COMPARISON, F_DATE_, _TIMESTAMP, AS_DATE_AND_TIMESTAMP),
	ALL_SIX(COMPARISON, F_TIMESTAMP_, _DATE, AS_TIMESTAMP_AND_DATE),
	ALL_SIX(WITH_INSTANT, F_DATE_, _TIMESTAMPTZ, LOCAL_IS_DATE),
	ALL_SIX(WITH_INSTANT, F_TIMESTAMPTZ_, _DATE, LOCAL_IS_DATE | LOCAL_IS_SECOND),
	ALL_SIX(WITH_INSTANT, F_TIMESTAMP_, _TIMESTAMPTZ, 0),
	ALL_SIX(WITH_INSTANT, F_TIMESTAMPTZ_, _TIMESTAMP, LOCAL_IS_SECOND),

	/* Integers */
	ARITHMETIC(F_INT2),
	ARITHMETIC(F_INT4),
	ARITHMETIC(F_INT8),
	ARITHMETIC(F_INT24),
	ARITHMETIC(F_INT28),
	ARITHMETIC(F_INT42),
	ARITHMETIC(F_INT48),
	ARITHMETIC(F_INT82),
	ARITHMETIC(F_INT84),
	BITS(F_INT2),
	BITS(F_INT4),
	BITS(F_INT8),
	OPERATION(F_INT2MOD, STEP_MODULO),
	OPERATION(F_INT4MOD, STEP_MODULO),
	OPERATION(F_INT8MOD, STEP_MODULO),
	OPERATION(F_MOD_INT2_INT2, STEP_MODULO),
	OPERATION(F_MOD_INT4_INT4, STEP_MODULO),
	OPERATION(F_MOD_INT8_INT8, STEP_MODULO),
	ROW(F_INT2UM, lower_minus),
	ROW(F_INT4UM, lower_minus),
	ROW(F_INT8UM, lower_minus),
	KERNEL(F_ABS_INT2, int_abs, FAILS),
	KERNEL(F_ABS_INT4, int_abs, FAILS),
	KERNEL(F_ABS_INT8, int_abs, FAILS),
	SAME(F_INT4_BOOL),
	SAME(F_INT4_INT2),
	SAME(F_INT8_INT2),
	SAME(F_INT8_INT4),
	ROW(F_INT2_INT4, lower_int_cast, int_narrow, FAILS),
	ROW(F_INT2_INT8, lower_int_cast, int_narrow, FAILS),
	ROW(F_INT4_INT8, lower_int_cast, int_narrow, FAILS),

	/* Floats */
	ARITHMETIC(F_FLOAT4),
	ARITHMETIC(F_FLOAT8),
	ARITHMETIC(F_FLOAT48),
	ARITHMETIC(F_FLOAT84),
	KERNEL(F_FLOAT4UM, float_negate),
	KERNEL(F_FLOAT8UM, float_negate),
	KERNEL(F_ABS_FLOAT4, float_abs),
	KERNEL(F_ABS_FLOAT8, float_abs),
	KERNEL(F_SIGN_FLOAT8, float_sign),
	KERNEL(F_ROUND_FLOAT8, float_round, ROUND_NEAREST),
	KERNEL(F_TRUNC_FLOAT8, float_round, ROUND_TO_ZERO),
	KERNEL(F_CEIL_FLOAT8, float_round, ROUND_UP),
	KERNEL(F_CEILING_FLOAT8, float_round, ROUND_UP),
	KERNEL(F_FLOOR_FLOAT8, float_round, ROUND_DOWN),
	KERNEL(F_SQRT_FLOAT8, float_math, MATH_SQRT, FAILS),
	KERNEL(F_CBRT, float_math, MATH_CBRT),
	KERNEL(F_EXP_FLOAT8, float_math, MATH_EXP, FAILS),
	KERNEL(F_LN_FLOAT8, float_math, MATH_LN, FAILS),
	KERNEL(F_LOG_FLOAT8, float_math, MATH_LOG10, FAILS),
	KERNEL(F_LOG10_FLOAT8, float_math, MATH_LOG10, FAILS),
	KERNEL(F_DPOW, float_math, MATH_POWER, FAILS),
	KERNEL(F_POW_FLOAT8_FLOAT8, float_math, MATH_POWER, FAILS),
	KERNEL(F_POWER_FLOAT8_FLOAT8, float_math, MATH_POWER, FAILS),
	KERNEL(F_SIN, float_math, MATH_SIN, FAILS),
	KERNEL(F_COS, float_math, MATH_COS, FAILS),
	SAME(F_FLOAT8_FLOAT4),
	KERNEL(F_FLOAT4_FLOAT8, float_narrow, FAILS),
	ROW(F_FLOAT4_INT2, lower_int_cast),
	ROW(F_FLOAT4_INT4, lower_int_cast),
	ROW(F_FLOAT4_INT8, lower_int_cast),
	ROW(F_FLOAT8_INT2, lower_int_cast),
	ROW(F_FLOAT8_INT4, lower_int_cast),
	ROW(F_FLOAT8_INT8, lower_int_cast),
	KERNEL(F_INT2_FLOAT4, float_to_int, FAILS),
	KERNEL(F_INT4_FLOAT4, float_to_int, FAILS),
	KERNEL(F_INT8_FLOAT4, float_to_int, FAILS),
	KERNEL(F_INT2_FLOAT8, float_to_int, FAILS),
	KERNEL(F_INT4_FLOAT8, float_to_int, FAILS),
	KERNEL(F_INT8_FLOAT8, float_to_int, FAILS),

	/* Numerics */
	OPERATION(F_NUMERIC_ADD, STEP_ADD),
	OPERATION(F_NUMERIC_SUB, STEP_SUBTRACT),
	OPERATION(F_NUMERIC_MUL, STEP_MULTIPLY),
	OPERATION(F_NUMERIC_DIV, STEP_DIVIDE),
	OPERATION(F_NUMERIC_MOD, STEP_MODULO),
	OPERATION(F_MOD_NUMERIC_NUMERIC, STEP_MODULO),
	ROW(F_NUMERIC_UMINUS, lower_minus),
	KERNEL(F_ABS_NUMERIC, decimal_abs),
	KERNEL(F_SIGN_NUMERIC, decimal_sign),
	ROW(F_ROUND_NUMERIC_INT4, lower_decimal_round, decimal_round, ROUND_NEAREST),
	ROW(F_TRUNC_NUMERIC_INT4, lower_decimal_round, decimal_round, ROUND_TO_ZERO),
	ROW(F_CEIL_NUMERIC, lower_decimal_round, decimal_round, ROUND_UP),
	ROW(F_CEILING_NUMERIC, lower_decimal_round, decimal_round, ROUND_UP),
	ROW(F_FLOOR_NUMERIC, lower_decimal_round, decimal_round, ROUND_DOWN),
	ROW(F_NUMERIC_NUMERIC_INT4, lower_decimal_fit),
	ROW(F_NUMERIC_INT2, lower_int_cast),
	ROW(F_NUMERIC_INT4, lower_int_cast),
	ROW(F_NUMERIC_INT8, lower_int_cast),
	KERNEL(F_INT2_NUMERIC, decimal_to_int, FAILS),
	KERNEL(F_INT4_NUMERIC, decimal_to_int, FAILS),
	KERNEL(F_INT8_NUMERIC, decimal_to_int, FAILS),
	ROW(F_FLOAT8_NUMERIC, lower_decimal_to_float, decimal_to_float),

	/* Text */
	ROW(F_LENGTH_TEXT, lower_text_length, text_characters),
	ROW(F_CHAR_LENGTH_TEXT, lower_text_length, text_characters),
	ROW(F_CHARACTER_LENGTH_TEXT, lower_text_length, text_characters),
	ROW(F_LENGTH_BPCHAR, lower_text_length, text_characters, TEXT_PADDED),
	ROW(F_CHAR_LENGTH_BPCHAR, lower_text_length, text_characters, TEXT_PADDED),
	ROW(F_CHARACTER_LENGTH_BPCHAR, lower_text_length, text_characters, TEXT_PADDED),
	ROW(F_OCTET_LENGTH_TEXT, lower_text_length, text_bytes),
	ROW(F_OCTET_LENGTH_BPCHAR, lower_text_length, text_bytes),
	ROW(F_OCTET_LENGTH_BYTEA, lower_text_length, text_bytes),
	ROW(F_LENGTH_BYTEA, lower_text_length, text_bytes),
	TEXT(F_SUBSTR_TEXT_INT4, text_part),
	TEXT(F_SUBSTRING_TEXT_INT4, text_part),
	ROW(F_SUBSTR_TEXT_INT4_INT4, lower_text_bounded, text_part, FAILS),
	ROW(F_SUBSTRING_TEXT_INT4_INT4, lower_text_bounded, text_part, FAILS),
	TEXT(F_LEFT, text_side, TEXT_START),
	TEXT(F_RIGHT, text_side, TEXT_END),
	ROW(F_LOWER_TEXT, lower_text_case),
	ROW(F_UPPER_TEXT, lower_text_case, .option = TEXT_UPPER),
	TEXT(F_LTRIM_TEXT, text_trim, TEXT_START),
	TEXT(F_LTRIM_TEXT_TEXT, text_trim, TEXT_START),
	TEXT(F_RTRIM_TEXT, text_trim, TEXT_END),
	TEXT(F_RTRIM_TEXT_TEXT, text_trim, TEXT_END),
	TEXT(F_BTRIM_TEXT, text_trim, TEXT_START | TEXT_END),
	TEXT(F_BTRIM_TEXT_TEXT, text_trim, TEXT_START | TEXT_END),
	ROW(F_STRPOS, lower_text_search, text_find),
	ROW(F_POSITION_TEXT_TEXT, lower_text_search, text_find),
	ROW(F_REPLACE, lower_text_search, text_substitute),
	ROW(F_SPLIT_PART, lower_text_search, text_field, FAILS),
	ROW(F_STARTS_WITH, lower_text_search, text_begins),
	KERNEL(F_TEXTCAT, text_join),
	KERNEL(F_BYTEACAT, text_join),
	TEXT(F_REVERSE, text_backwards),
	TEXT(F_ASCII, text_first_code),
	KERNEL(F_TEXT_BPCHAR, text_without_padding),
	ROW(F_BPCHAR_BPCHAR_INT4_BOOL, lower_text_bounded, text_fit, TEXT_PADDED, FAILS),
	ROW(F_VARCHAR_VARCHAR_INT4_BOOL, lower_text_bounded, text_fit, FAILS),
	ROW(F_TEXTLIKE, lower_like),
	ROW(F_BPCHARLIKE, lower_like),
	ROW(F_TEXTNLIKE, lower_like, .option = MATCH_NEGATED),
	ROW(F_BPCHARNLIKE, lower_like, .option = MATCH_NEGATED),
	ROW(F_TEXTICLIKE, lower_like, .option = MATCH_IGNORES_CASE),
	ROW(F_BPCHARICLIKE, lower_like, .option = MATCH_IGNORES_CASE),
	ROW(F_TEXTICNLIKE, lower_like, .option = MATCH_IGNORES_CASE | MATCH_NEGATED),
	ROW(F_BPCHARICNLIKE, lower_like, .option = MATCH_IGNORES_CASE | MATCH_NEGATED),
	ROW(F_TEXTREGEXEQ, lower_regex_test),
	ROW(F_BPCHARREGEXEQ, lower_regex_test),
	ROW(F_TEXTREGEXNE, lower_regex_test, .option = MATCH_NEGATED),
	ROW(F_BPCHARREGEXNE, lower_regex_test, .option = MATCH_NEGATED),
	ROW(F_TEXTICREGEXEQ, lower_regex_test, .option = MATCH_IGNORES_CASE),
	ROW(F_BPCHARICREGEXEQ, lower_regex_test, .option = MATCH_IGNORES_CASE),
	ROW(F_TEXTICREGEXNE, lower_regex_test, .option = MATCH_IGNORES_CASE | MATCH_NEGATED),
	ROW(F_BPCHARICREGEXNE, lower_regex_test, .option = MATCH_IGNORES_CASE | MATCH_NEGATED),
	ROW(F_REGEXP_LIKE_TEXT_TEXT, lower_regex_test),
	ROW(F_REGEXP_LIKE_TEXT_TEXT_TEXT, lower_regex_test),
	ROW(F_SUBSTRING_TEXT_TEXT, lower_regex_part, regex_part, MATCH_CAPTURES),
	ROW(F_REGEXP_SUBSTR_TEXT_TEXT, lower_regex_part, regex_part),
	ROW(F_REGEXP_REPLACE_TEXT_TEXT_TEXT, lower_regex_replace, regex_replace),
	ROW(F_REGEXP_REPLACE_TEXT_TEXT_TEXT_TEXT, lower_regex_replace, regex_replace),

	/* Dates and times */
	ROW(F_EXTRACT_TEXT_DATE, lower_field, date_field),
	ROW(F_EXTRACT_TEXT_TIMESTAMP, lower_field, timestamp_field),
	ROW(F_EXTRACT_TEXT_TIMESTAMPTZ, lower_zoned_field, timestamp_field),
	ROW(F_EXTRACT_TEXT_INTERVAL, lower_field, interval_field),
	ROW(F_DATE_PART_TEXT_TIMESTAMP, lower_field, timestamp_float_field),
	ROW(F_DATE_PART_TEXT_TIMESTAMPTZ, lower_zoned_field, timestamp_float_field),
	ROW(F_DATE_TRUNC_TEXT_TIMESTAMP, lower_field, timestamp_truncate, FAILS),
	ROW(F_DATE_TRUNC_TEXT_TIMESTAMPTZ, lower_zoned_field, timestamp_truncate, FAILS),
	CALENDAR(F_DATE_BIN_INTERVAL_TIMESTAMP_TIMESTAMP, timestamp_to_bin, FAILS),
	CALENDAR(F_DATE_BIN_INTERVAL_TIMESTAMPTZ_TIMESTAMPTZ, timestamp_to_bin, FAILS),
	CALENDAR(F_DATE_PLI, date_add_days, 1, FAILS),
	CALENDAR(F_DATE_MII, date_add_days, -1, FAILS),
	CALENDAR(F_DATE_PL_INTERVAL, date_add_interval, 1, FAILS),
	CALENDAR(F_DATE_MI_INTERVAL, date_add_interval, -1, FAILS),
	CALENDAR(F_TIMESTAMP_PL_INTERVAL, timestamp_add_interval, 1, FAILS),
	CALENDAR(F_TIMESTAMP_MI_INTERVAL, timestamp_add_interval, -1, FAILS),
	ZONED(F_TIMESTAMPTZ_PL_INTERVAL, timestamp_add_interval, 1, FAILS),
	ZONED(F_TIMESTAMPTZ_MI_INTERVAL, timestamp_add_interval, -1, FAILS),
	CALENDAR(F_INTERVAL_PL, interval_add, 1, FAILS),
	CALENDAR(F_INTERVAL_MI, interval_add, -1, FAILS),
	CALENDAR(F_DATE_MI, date_difference, FAILS),
	CALENDAR(F_TIMESTAMP_MI, timestamp_difference, FAILS),
	CALENDAR(F_TIMESTAMPTZ_MI, timestamp_difference, FAILS),
	CALENDAR(F_TIMESTAMP_DATE, date_to_timestamp, FAILS),
	ZONED(F_TIMESTAMPTZ_DATE, date_to_timestamp, FAILS),
	CALENDAR(F_DATE_TIMESTAMP, timestamp_to_date),
	ZONED(F_DATE_TIMESTAMPTZ, timestamp_to_date),
	CALENDAR(F_TIME_TIMESTAMP, timestamp_to_time),
	ZONED(F_TIME_TIMESTAMPTZ, timestamp_to_time),
	ZONED(F_TIMESTAMPTZ_TIMESTAMP, timestamp_to_instant, FAILS),
	ZONED(F_TIMESTAMP_TIMESTAMPTZ, instant_to_timestamp, FAILS),
	ROW(F_TO_CHAR_TIMESTAMP_TEXT, lower_time_format, timestamp_to_text),
	ROW(F_TO_CHAR_TIMESTAMPTZ_TEXT, lower_time_format, timestamp_to_text),
	ROW(F_TIMEZONE_TEXT_TIMESTAMP, lower_named_zone, timestamp_to_instant, FAILS),
	ROW(F_TIMEZONE_TEXT_TIMESTAMPTZ, lower_named_zone, instant_to_timestamp, FAILS),
};

const NativeFunction *
native_function(Oid function)
{
	/* Per OID, one more than its place in the table. */
	static uint16 places[FirstGenbkiObjectId];

	if (places[functions[0].oid] == 0)
		for (size_t i = 0; i < lengthof(functions); i++)
			places[functions[i].oid] = (uint16) (i + 1);
	if (function >= FirstGenbkiObjectId || places[function] == 0)
		return NULL;
	return &functions[places[function] - 1];
}

Datum
list_native_functions(PG_FUNCTION_ARGS)
{
	Datum oids[lengthof(functions)];

	for (size_t i = 0; i < lengthof(functions); i++)
		oids[i] = ObjectIdGetDatum(functions[i].oid);
	PG_RETURN_ARRAYTYPE_P(construct_array(oids, lengthof(functions), REGPROCEDUREOID, sizeof(Oid),
										  true, TYPALIGN_INT));
}
