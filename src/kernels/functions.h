/*
 * The kernels of SQL functions, which plan/compile_functions.c names. Each takes the arguments of
 * its function, so that PostgreSQL can be left a row.
 */
#ifndef LASER_KERNELS_FUNCTIONS_H
#define LASER_KERNELS_FUNCTIONS_H

#include "kernels/kernel.h"
#include "kernels/ordering.h"
#include "kernels/simd.h"

/* numbers.c */

typedef enum BitOperation
{
	BIT_AND,
	BIT_OR,
	BIT_XOR,
	BIT_SHIFT_LEFT,
	BIT_SHIFT_RIGHT
} BitOperation;

typedef enum Rounding
{
	ROUND_NEAREST,
	ROUND_TO_ZERO,
	ROUND_UP,
	ROUND_DOWN
} Rounding;

typedef enum MathFunction
{
	MATH_SQRT,
	MATH_CBRT,
	MATH_EXP,
	MATH_LN,
	MATH_LOG10,
	MATH_POWER,
	MATH_SIN,
	MATH_COS
} MathFunction;

void int_narrow(KernelCall *call);
void int_abs(KernelCall *call);
void int_bits(KernelCall *call); /* option: a BitOperation */
void float_negate(KernelCall *call);
void float_abs(KernelCall *call);
void float_sign(KernelCall *call);
void float_round(KernelCall *call); /* option: a Rounding */
void float_math(KernelCall *call);  /* option: a MathFunction */
void float_narrow(KernelCall *call);
void float_to_int(KernelCall *call);
void float_key(KernelCall *call);
void decimal_abs(KernelCall *call);
void decimal_sign(KernelCall *call);
void decimal_round(KernelCall *call); /* option: a Rounding */
void decimal_fit(KernelCall *call);   /* option: the scale; data: the least digits too large */
void decimal_to_int(KernelCall *call);
void decimal_to_float(KernelCall *call);
void decimal_word_key(KernelCall *call); /* for values that are inline or special */
void decimal_bytes_key(KernelCall *call);
void decimal_image_key(KernelCall *call); /* tells 1.5 from 1.50 */

/* text.c. The option is made of these. */

#define TEXT_MULTIBYTE 1 /* UTF-8, not single bytes */
#define TEXT_PADDED 2    /* char(n) */
#define TEXT_START 4
#define TEXT_END 8
#define TEXT_UPPER 16
#define TEXT_ASCII_CASE 32 /* the collation changes the case of no other letters */

void text_without_padding(KernelCall *call);
void text_characters(KernelCall *call);
void text_bytes(KernelCall *call);
void text_part(KernelCall *call);
void text_side(KernelCall *call);
void text_case(KernelCall *call);
void text_trim(KernelCall *call);
void text_find(KernelCall *call);
void text_substitute(KernelCall *call);
void text_field(KernelCall *call);
void text_begins(KernelCall *call);
void text_join(KernelCall *call);
void text_backwards(KernelCall *call);
void text_first_code(KernelCall *call);
void text_fit(KernelCall *call);
void text_of_int(KernelCall *call);
void text_compare(KernelCall *call); /* option: a Comparison; data: an Ordering */

/* like.simd.c */

SIMD_DECLARE(Kernel, like_kernel);

bool like_pattern_is_valid(const ByteString *pattern);
void text_like(KernelCall *call);

/* calendar.c. The data is a TimeZone where a timestamptz is involved, and else NULL. */

typedef enum TimeField
{
	FIELD_MICROSECOND,
	FIELD_MILLISECOND,
	FIELD_SECOND,
	FIELD_MINUTE,
	FIELD_HOUR,
	FIELD_DAY,
	FIELD_WEEK,
	FIELD_MONTH,
	FIELD_QUARTER,
	FIELD_YEAR,
	FIELD_DECADE,
	FIELD_CENTURY, /* the last that one can truncate to */
	FIELD_DAY_OF_WEEK,
	FIELD_ISO_DAY_OF_WEEK,
	FIELD_DAY_OF_YEAR,
	FIELD_ISO_YEAR,
	FIELD_EPOCH
} TimeField;

/* The display scale of a field of a timestamp or an interval. */
int time_field_scale(TimeField field);

/* The option of these is a TimeField. */
void date_field(KernelCall *call);
void timestamp_field(KernelCall *call);
void timestamp_float_field(KernelCall *call);
void timestamp_truncate(KernelCall *call);
void interval_field(KernelCall *call); /* its days, hours or epoch */

/* The option of these is 1 to add and -1 to subtract. */
void date_add_days(KernelCall *call);
void date_add_interval(KernelCall *call);
void timestamp_add_interval(KernelCall *call);
void interval_add(KernelCall *call);

void date_difference(KernelCall *call);
void timestamp_difference(KernelCall *call);
void timestamp_to_bin(KernelCall *call);
void timestamp_to_text(KernelCall *call); /* by YYYY, MM, DD, HH24, MI, SS and separators */
void date_to_timestamp(KernelCall *call);
void timestamp_to_date(KernelCall *call);
void timestamp_to_time(KernelCall *call);
void timestamp_to_instant(KernelCall *call); /* the time is the last argument */
void instant_to_timestamp(KernelCall *call); /* here too */
void date_timestamp_key(KernelCall *call);   /* compares with timestamps as the date does */
void interval_key(KernelCall *call);         /* bytes in the order of the intervals */

extern const Ordering interval_ordering;

/* Compares a date or timestamp with a timestamptz. The option is a Comparison, and these. */
#define LOCAL_IS_DATE 8
#define LOCAL_IS_SECOND 16
void local_compare_instant(KernelCall *call);

#endif
