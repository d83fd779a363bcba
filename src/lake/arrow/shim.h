/* What the parts of the Arrow library share. Inside it, errors are exceptions. */
#ifndef LASER_LAKE_ARROW_SHIM_H
#define LASER_LAKE_ARROW_SHIM_H

#include <atomic>
#include <functional>
#include <stdexcept>

#include <arrow/c/abi.h>
#include <arrow/filesystem/filesystem.h>
#include <arrow/memory_pool.h>

#include "lake/library.h"

struct Problem : std::runtime_error
{
	const char *sqlstate;

	Problem(const char *code, const std::string &cause) : runtime_error(cause), sqlstate(code)
	{
	}
};

void check(const arrow::Status &status);

template <typename T>
T
take(arrow::Result<T> result)
{
	check(result.status());
	return result.MoveValueUnsafe();
}

/* Runs `work`. An exception becomes an error that says what could not be done with which path. */
bool guarded(LakeError *error, const char *verb, const std::string &path,
			 const std::function<void()> &work);

/* Refuses an allocation past the limit before the memory is taken. */
class LimitedPool : public arrow::ProxyMemoryPool
{
  public:
	explicit LimitedPool(int64_t bytes);
	void admit(int64_t size) const;
	arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **out) override;
	arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
							 uint8_t **pointer) override;

  private:
	int64_t limit;
};

/* It lasts as long as any handle that came from it. */
struct Store
{
	std::string scheme; /* what a path in `system` lacks to be the user's */
	std::string path;
	std::shared_ptr<arrow::fs::FileSystem> system;
	LimitedPool pool;
	bool (*is_cancelled)(void);
	std::atomic<uint64_t> bytes_read{0};
	std::vector<arrow::fs::FileInfo> files;

	explicit Store(const StoreOptions &options);

	/* A remote store may keep `work` running after a cancel, so that must own what it uses. */
	void request(std::function<void()> work) const;

	arrow::fs::FileInfo describe(const std::string &file) const;
};

struct LakeStore
{
	std::shared_ptr<Store> store;
	std::vector<std::string> paths;
	std::vector<LakeEntry> entries;
};

std::shared_ptr<arrow::io::RandomAccessFile> open_input(const std::shared_ptr<Store> &store,
														const arrow::fs::FileInfo &info);

void add_store_functions(LakeLibrary &library);
void add_reader_functions(LakeLibrary &library);
void add_writer_functions(LakeLibrary &library);

#endif
