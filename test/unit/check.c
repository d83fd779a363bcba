#include "check.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/simd.h"

#define MAX_TESTS 256

typedef struct Test
{
	const char *name;
	void (*body)(void);
	bool per_simd_set;
} Test;

static Test tests[MAX_TESTS];
static int test_count;
static const char *running = "start-up";
static uint64_t seed = 1;
static uint64_t random_state;

void
check_register(const char *name, void (*body)(void), bool per_simd_set)
{
	CHECK(test_count < MAX_TESTS);
	tests[test_count++] = (Test){name, body, per_simd_set};
}

void
check_failed(const char *file, int line, const char *format, ...)
{
	va_list arguments;

	fprintf(stderr, "%s:%d: %s failed (%s, SEED=%" PRIu64 "): ", file, line, running,
			simd_level_name(simd_active), seed);
	va_start(arguments, format);
	vfprintf(stderr, format, arguments);
	va_end(arguments);
	fputc('\n', stderr);
	_Exit(EXIT_FAILURE);
}

void
check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
	if (actual != expected)
		check_failed(file, line, "%s is %" PRId64 ", not %" PRId64, what, actual, expected);
}

void
check_fails(const char *file, int line, const char *sqlstate, Action action, void *argument)
{
	Failure failure;

	if (attempt(action, argument, &failure))
		check_failed(file, line, "no failure where %s was expected", sqlstate);
	if (strcmp(failure.sqlstate, sqlstate) != 0)
		check_failed(file, line, "%s (%s), not %s", failure.sqlstate, failure.message, sqlstate);
}

/* SplitMix64. */
uint64_t
check_random(void)
{
	uint64_t bits = random_state += 0x9e3779b97f4a7c15;

	bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
	return bits ^ (bits >> 31);
}

static bool
is_chosen(const Test *test, char **names)
{
	for (char **name = names; *name != NULL; name++)
		if (strcmp(*name, test->name) == 0)
			return true;
	return *names == NULL;
}

int
main(int argc, char **argv)
{
	const char *chosen_seed = getenv("SEED");
	SimdLevel widest = SIMD_BASELINE;
	int passed = 0;

	if (chosen_seed != NULL)
		seed = strtoull(chosen_seed, NULL, 10);
	for (const Test *test = tests; test < tests + test_count; test++)
	{
		SimdLevel last = test->per_simd_set ? simd_supported() : SIMD_BASELINE;

		if (!is_chosen(test, argv + 1))
			continue;
		running = test->name;
		for (SimdLevel level = SIMD_BASELINE; level <= last; level++)
		{
			simd_active = level;
			random_state = seed;
			test->body();
		}
		widest = last > widest ? last : widest;
		passed++;
	}
	CHECK(passed > 0);
	printf("%s: %d passed on", program_invocation_name, passed);
	for (SimdLevel level = SIMD_BASELINE; level <= widest; level++)
		printf(" %s", simd_level_name(level));
	putchar('\n');
	return EXIT_SUCCESS;
}
