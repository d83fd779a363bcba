/* Calls of functions of text. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"

#include "kernels/functions.h"
#include "plan/compile_steps.h"

/* In other encodings a byte does not show whether a character starts there. */
static bool
encoding_has_kernels(void)
{
	return GetDatabaseEncoding() == PG_UTF8 || pg_database_encoding_max_length() == 1;
}

static int
encoding_option(void)
{
	return GetDatabaseEncoding() == PG_UTF8 ? TEXT_MULTIBYTE : 0;
}

static int
emit_text_call(const Call *call, Step step)
{
	step.option |= encoding_option();
	return encoding_has_kernels() ? emit_call(call, step) : NO_REGISTER;
}

int
lower_text(const Call *call)
{
	return emit_text_call(call, kernel_step(call));
}

int
lower_text_length(const Call *call)
{
	Step step = kernel_step(call);

	step.minimum = 0;
	step.maximum = MaxAllocSize;
	return emit_text_call(call, step);
}

int
lower_text_search(const Call *call)
{
	return collation_is_deterministic(call->collation) ? lower_text_bounded(call) : NO_REGISTER;
}

int
lower_text_bounded(const Call *call)
{
	Step step = kernel_step(call);

	if (step.can_fail)
		step.can_fail = call->builder->steps[call->registers[2]].minimum <= 0;
	return emit_text_call(call, step);
}

/* Turkish, for one, pairs I and i with letters outside ASCII. */
static bool
ascii_has_usual_case(Oid collation)
{
	return OidIsValid(collation) && strcmp(str_tolower("IJ", 2, collation), "ij") == 0 &&
		   strcmp(str_toupper("ij", 2, collation), "IJ") == 0;
}

static int
emit_case_change(const Call *call, int text, bool to_upper)
{
	Step step = step_of_type(STEP_KERNEL, TEXTOID, -1);

	step.kernel = text_case;
	step.option =
		(to_upper ? TEXT_UPPER : 0) | (lc_ctype_is_c(call->collation) ? TEXT_ASCII_CASE : 0);
	step_set_fallback(&step, to_upper ? F_UPPER_TEXT : F_LOWER_TEXT, call->collation);
	return emit(call->builder, step, ARGUMENTS(text));
}

int
lower_text_case(const Call *call)
{
	if (!ascii_has_usual_case(call->collation))
		return NO_REGISTER;
	return emit_case_change(call, call->registers[0], call->function->option & TEXT_UPPER);
}

int
lower_like(const Call *call)
{
	int option = call->function->option;
	const Step *constant = constant_argument(call, 1);
	Step step = step_of_type(STEP_KERNEL, BOOLOID, -1);
	int text = call->registers[0];
	int pattern = call->registers[1];

	step.kernel = text_like;
	step.option = encoding_option();
	step.can_fail = constant == NULL || !like_pattern_is_valid(&constant->value.string);
	step_set_fallback(&step, F_TEXTLIKE, call->collation);
	if (!encoding_has_kernels() || !collation_is_deterministic(call->collation))
		return NO_REGISTER;
	if (option & LIKE_IGNORES_CASE)
	{
		if (!ascii_has_usual_case(call->collation))
			return NO_REGISTER;
		text = emit_case_change(call, text, false);
		pattern = emit_case_change(call, pattern, false);
	}

	int result = emit(call->builder, step, ARGUMENTS(text, pattern));

	return option & LIKE_NEGATED ? emit_boolean(call->builder, STEP_NOT, ARGUMENTS(result))
								 : result;
}
