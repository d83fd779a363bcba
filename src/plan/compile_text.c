/* Calls of functions of text. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/memutils.h"
#include "utils/pg_locale.h"

#include "kernels/functions.h"
#include "kernels/regex.h"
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

static int
emit_like(const Call *call, int text, int pattern, bool can_fail)
{
	Step step = step_of_type(STEP_KERNEL, BOOLOID, -1);

	step.kernel = text_like;
	step.option = encoding_option();
	step.can_fail = can_fail;
	step_set_fallback(&step, F_TEXTLIKE, call->collation);
	return emit(call->builder, step, ARGUMENTS(text, pattern));
}

static int
negate_if_asked(const Call *call, int result)
{
	if (call->function->option & MATCH_NEGATED)
		return emit_boolean(call->builder, STEP_NOT, ARGUMENTS(result));
	return result;
}

int
lower_like(const Call *call)
{
	const Step *constant = constant_argument(call, 1);
	bool can_fail = constant == NULL || !like_pattern_is_valid(&constant->value.string);
	int text = call->registers[0];
	int pattern = call->registers[1];

	if (!encoding_has_kernels() || !collation_is_deterministic(call->collation))
		return NO_REGISTER;
	if (call->function->option & MATCH_IGNORES_CASE)
	{
		if (!ascii_has_usual_case(call->collation))
			return NO_REGISTER;
		text = emit_case_change(call, text, false);
		pattern = emit_case_change(call, pattern, false);
	}
	return negate_if_asked(call, emit_like(call, text, pattern, can_fail));
}

/* The flags argument, "" if there is none, or NULL unless it is a constant of `known` letters. */
static const char *
regex_flags(const Call *call, int argument, const char *known)
{
	if (argument >= call->argument_count)
		return "";

	const Step *constant = constant_argument(call, argument);
	const char *flags = constant == NULL ? NULL
										 : pnstrdup(string_bytes(&constant->value.string),
													constant->value.string.length);

	return flags != NULL && flags[strspn(flags, known)] == '\0' ? flags : NULL;
}

static const Regex *
compile_regex(const Call *call, RegexUse use, const char *flags)
{
	const Step *pattern = constant_argument(call, 1);

	if (pattern == NULL || flags == NULL || !encoding_has_kernels() ||
		!collation_is_deterministic(call->collation) || !ascii_has_usual_case(call->collation))
		return NULL;
	return regex_compile(&pattern->value.string, use, strchr(flags, 'i') != NULL,
						 encoding_option() == TEXT_MULTIBYTE, call->builder->arena);
}

int
lower_regex_test(const Call *call)
{
	ProgramBuilder *builder = call->builder;
	Scope *scope = builder->scope;
	const char *flags =
		call->function->option & MATCH_IGNORES_CASE ? "i" : regex_flags(call, 2, "i");
	Step step = step_of_type(STEP_KERNEL, BOOLOID, -1);

	step.kernel = regex_test;
	if ((step.data = compile_regex(call, REGEX_TO_TEST, flags)) == NULL)
		return NO_REGISTER;
	step_set_fallback(&step, *flags == 'i' ? F_TEXTICREGEXEQ : F_TEXTREGEXEQ, call->collation);
	if (regex_prefilter(step.data) == NULL)
		return negate_if_asked(call, emit(builder, step, 2, call->registers));

	int literal =
		emit_constant(builder, TEXTOID, CStringGetTextDatum(regex_prefilter(step.data)), false);
	int possible = emit_like(call, call->registers[0], literal, false);

	builder->scope = scope_where(builder, possible, STEP_IS_TRUE, false);

	int matches = emit(builder, step, 2, call->registers);

	builder->scope = scope;
	return negate_if_asked(call, emit_boolean(builder, STEP_AND, ARGUMENTS(possible, matches)));
}

int
lower_regex_part(const Call *call)
{
	Step step = kernel_step(call);

	step.data =
		compile_regex(call, step.option & MATCH_CAPTURES ? REGEX_TO_CAPTURE : REGEX_TO_LOCATE, "");
	return step.data != NULL ? emit_call(call, step) : NO_REGISTER;
}

int
lower_regex_replace(const Call *call)
{
	const Step *replacement = constant_argument(call, 2);
	const char *flags = regex_flags(call, 3, "gi");
	Step step = kernel_step(call);
	bool is_plain = replacement != NULL && memchr(string_bytes(&replacement->value.string), '\\',
												  replacement->value.string.length) == NULL;

	if ((step.data = compile_regex(call, is_plain ? REGEX_TO_LOCATE : REGEX_TO_CAPTURE, flags)) ==
		NULL)
		return NO_REGISTER;
	step.option = strchr(flags, 'g') != NULL;
	return emit_call(call, step);
}
