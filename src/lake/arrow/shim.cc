#include "lake/arrow/shim.h"

#include <cstdio>

static const char *const OUT_OF_MEMORY = "53200";

void
check(const arrow::Status &status)
{
	if (!status.ok())
		throw Problem(status.IsOutOfMemory() ? OUT_OF_MEMORY
					  : status.IsIOError()   ? SQLSTATE_IO_ERROR
											 : SQLSTATE_BAD_FILE,
					  status.message());
}

bool
guarded(LakeError *error, const char *verb, const std::string &path,
		const std::function<void()> &work)
{
	auto report = [&](const char *sqlstate, const char *cause)
	{
		snprintf(error->sqlstate, sizeof(error->sqlstate), "%s", sqlstate);
		snprintf(error->message, sizeof(error->message), "could not %s \"%s\": %s", verb,
				 path.c_str(), cause);
		return false;
	};

	try
	{
		work();
		return true;
	}
	catch (const Problem &problem)
	{
		return report(problem.sqlstate, problem.what());
	}
	catch (const std::bad_alloc &)
	{
		return report(OUT_OF_MEMORY, "out of memory");
	}
	catch (const std::exception &exception)
	{
		return report(SQLSTATE_BAD_FILE, exception.what());
	}
	catch (...)
	{
		return report(SQLSTATE_BAD_FILE, "unknown error");
	}
}

LimitedPool::LimitedPool(int64_t bytes) : ProxyMemoryPool(arrow::system_memory_pool()), limit(bytes)
{
}

arrow::Status
over_limit()
{
	return arrow::Status::OutOfMemory("it needs more memory than laser.memory_limit");
}

int64_t
LimitedPool::room() const
{
	return limit - bytes_allocated();
}

void
LimitedPool::admit(int64_t size) const
{
	if (size > room())
		check(over_limit());
}

bool
LimitedPool::has_ample_room(int64_t size) const
{
	return size <= limit / 2 - bytes_allocated();
}

arrow::Status
LimitedPool::Allocate(int64_t size, int64_t alignment, uint8_t **out)
{
	return size > room() ? over_limit() : ProxyMemoryPool::Allocate(size, alignment, out);
}

arrow::Status
LimitedPool::Reallocate(int64_t old_size, int64_t new_size, int64_t alignment, uint8_t **pointer)
{
	return new_size - old_size > room()
			   ? over_limit()
			   : ProxyMemoryPool::Reallocate(old_size, new_size, alignment, pointer);
}

static LakeLibrary
make_library()
{
	LakeLibrary library = {};

	add_store_functions(library);
	add_reader_functions(library);
	add_writer_functions(library);
	return library;
}

extern "C" __attribute__((visibility("default"))) const LakeLibrary laser_lake_library =
	make_library();
