#include "runtime/failure.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct Guard
{
	jmp_buf resume;
	Failure *failure;
} Guard;

static _Thread_local Guard *innermost;

void (*failure_unhandled)(const Failure *failure);

void
fail(const char *sqlstate, const char *format, ...)
{
	Failure failure = {.cause = NULL};
	va_list arguments;

	snprintf(failure.sqlstate, sizeof(failure.sqlstate), "%s", sqlstate);
	va_start(arguments, format);
	vsnprintf(failure.message, sizeof(failure.message), format, arguments);
	va_end(arguments);
	fail_with(&failure);
}

void
fail_with(const Failure *failure)
{
	if (innermost != NULL)
	{
		*innermost->failure = *failure;
		longjmp(innermost->resume, 1);
	}
	if (failure_unhandled != NULL)
		failure_unhandled(failure);
	fprintf(stderr, "unhandled failure %s: %s\n", failure->sqlstate, failure->message);
	abort();
}

bool
attempt(Action action, void *argument, Failure *failure)
{
	Guard *outer = innermost;
	Guard guard;

	guard.failure = failure;
	if (setjmp(guard.resume) != 0)
	{
		innermost = outer;
		return false;
	}
	innermost = &guard;
	action(argument);
	innermost = outer;
	return true;
}

void
run_unguarded(Action action, void *argument)
{
	Guard *outer = innermost;

	innermost = NULL;
	action(argument);
	innermost = outer;
}

bool
failure_is_about_data(const Failure *failure)
{
	/* The last is PostgreSQL's code for casting NaN or an infinity to an integer. */
	return strncmp(failure->sqlstate, "21", 2) == 0 || strncmp(failure->sqlstate, "22", 2) == 0 ||
		   strcmp(failure->sqlstate, "0A000") == 0;
}
