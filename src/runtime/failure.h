/*
 * Errors in code that may run on any thread.
 *
 * fail() unwinds to the innermost attempt() of its thread, which returns the error as a value.
 * All memory belongs to a pool, so there is nothing to release on the way; never fail while
 * holding a mutex.
 */
#ifndef LASER_RUNTIME_FAILURE_H
#define LASER_RUNTIME_FAILURE_H

#include <stdbool.h>

#define SQLSTATE_CARDINALITY "21000"
#define SQLSTATE_OUT_OF_RANGE "22003"
#define SQLSTATE_DIVISION_BY_ZERO "22012"
#define SQLSTATE_NEGATIVE_LIMIT "2201W"
#define SQLSTATE_NEGATIVE_OFFSET "2201X"
#define SQLSTATE_OUT_OF_MEMORY "53200"
#define SQLSTATE_LIMIT_EXCEEDED "54000"
#define SQLSTATE_CANCELED "57014"
#define SQLSTATE_INTERNAL "XX000"
#define SQLSTATE_DATA_CORRUPTED "XX001"

typedef struct Failure
{
	char sqlstate[6];
	char message[250];
	void *cause; /* PostgreSQL's ErrorData, if it raised the error; else NULL */
} Failure;

typedef void (*Action)(void *argument);

/* Takes a failure that no attempt() surrounds, and does not return. The engine makes it ERROR. */
extern void (*failure_unhandled)(const Failure *failure);

_Noreturn void fail(const char *sqlstate, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
_Noreturn void fail_with(const Failure *failure);

/* Runs `action`. If that fails, fills `failure` and returns false. */
bool attempt(Action action, void *argument, Failure *failure);

/*
 * Runs `action` outside every attempt() of this thread. PostgreSQL's errors may jump out of it,
 * and a failure inside cannot jump over PostgreSQL's frames.
 */
void run_unguarded(Action action, void *argument);

/* Whether the values of some row caused it, so that it is void if that row was not needed. */
bool failure_is_about_data(const Failure *failure);

#endif
