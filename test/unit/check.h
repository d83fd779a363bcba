/*
 * Unit tests. A file declares its tests with TEST() or SIMD_TEST(); check.c has the main() that
 * runs them, or only those named on the command line. The first failed check ends the program.
 */
#ifndef LASER_TEST_CHECK_H
#define LASER_TEST_CHECK_H

#include <stdbool.h>
#include <stdint.h>

#include "runtime/failure.h"

void check_register(const char *name, void (*body)(void), bool per_simd_set);
_Noreturn void check_failed(const char *file, int line, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_fails(const char *file, int line, const char *sqlstate, Action action, void *argument);

/* Restarts for each test from the environment's SEED, by default 1. For one thread at a time. */
uint64_t check_random(void);

#define DECLARE_TEST(name, per_simd_set)                                                           \
	static void name(void);                                                                        \
	__attribute__((constructor)) static void register_##name(void)                                 \
	{                                                                                              \
		check_register(#name, name, per_simd_set);                                                 \
	}                                                                                              \
	static void name(void)

#define TEST(name) DECLARE_TEST(name, false)

/* Runs once for each instruction set that this CPU has, with simd_active set to it. */
#define SIMD_TEST(name) DECLARE_TEST(name, true)

#define CHECK(condition)                                                                           \
	((condition) ? (void) 0 : check_failed(__FILE__, __LINE__, "%s", #condition))

/* For integers. */
#define CHECK_EQUAL(actual, expected) check_equal(__FILE__, __LINE__, #actual, actual, expected)

#define CHECK_FAILS(sqlstate, action, argument)                                                    \
	check_fails(__FILE__, __LINE__, sqlstate, action, argument)

#endif
