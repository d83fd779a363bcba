#include "postgres.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>

#include "loader/machine.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

typedef double (*LimitReader)(const char *group);

/* The number at `position` in a one-line file; infinite for "max", -1 or a missing file. */
static double
read_number(const char *group, const char *file, int position)
{
	char path[MAXPGPATH];
	char line[64];
	double number = 0;

	snprintf(path, sizeof(path), "%s/%s", group, file);
	FILE *stream = fopen(path, "r");
	if (stream == NULL)
		return INFINITY;
	char *next = fgets(line, sizeof(line), stream);
	for (int i = 0; next != NULL && i <= position; i++)
		number = strtod(next, &next);
	fclose(stream);
	return number > 0 ? number : INFINITY;
}

/* Both readers try version 2 of the interface, then version 1. fmin() passes over NaN. */
static double
read_cores(const char *group)
{
	return fmin(read_number(group, "cpu.max", 0) / read_number(group, "cpu.max", 1),
				read_number(group, "cpu.cfs_quota_us", 0) /
					read_number(group, "cpu.cfs_period_us", 0));
}

static double
read_memory(const char *group)
{
	return fmin(fmin(read_number(group, "memory.max", 0), read_number(group, "memory.high", 0)),
				read_number(group, "memory.limit_in_bytes", 0));
}

/* The lowest limit on this process's control groups and their ancestors. */
static double
cgroup_limit(const char *controller, LimitReader read_limit)
{
	FILE *memberships = fopen("/proc/self/cgroup", "r");
	char line[MAXPGPATH];
	double limit = INFINITY;

	if (memberships == NULL)
		return limit;
	while (fgets(line, sizeof(line), memberships) != NULL)
	{
		char *path = line;
		char group[MAXPGPATH];

		/* A line is NUMBER:CONTROLLERS:PATH, and names no controller in version 2. */
		strsep(&path, ":");
		const char *controllers = strsep(&path, ":");
		if (path == NULL || (*controllers != '\0' && strstr(controllers, controller) == NULL))
			continue;
		snprintf(group, sizeof(group), CGROUP_ROOT "/%s%s", controllers, strsep(&path, "\n"));
		for (; strlen(group) >= strlen(CGROUP_ROOT); get_parent_directory(group))
			limit = fmin(limit, read_limit(group));
	}
	fclose(memberships);
	return limit;
}

int
machine_cores(void)
{
	cpu_set_t allowed;
	long cores = sched_getaffinity(0, sizeof(allowed), &allowed) == 0
					 ? CPU_COUNT(&allowed)
					 : sysconf(_SC_NPROCESSORS_ONLN);

	return (int) fmin(cores, ceil(cgroup_limit("cpu", read_cores)));
}

double
machine_memory_bytes(void)
{
	return fmin((double) sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE),
				cgroup_limit("memory", read_memory));
}
