/* What the parts of the Arrow library share. Inside it, errors are exceptions. */
#ifndef LASER_LAKE_ARROW_SHIM_H
#define LASER_LAKE_ARROW_SHIM_H

#include <atomic>
#include <deque>
#include <functional>
#include <future>
#include <map>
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

arrow::Status over_limit();

/* Refuses an allocation past the limit before the memory is taken. */
class LimitedPool : public arrow::ProxyMemoryPool
{
  public:
	explicit LimitedPool(int64_t bytes);
	int64_t room() const;
	void admit(int64_t size) const;
	bool has_ample_room(int64_t size) const;
	arrow::Status Allocate(int64_t size, int64_t alignment, uint8_t **out) override;
	arrow::Status Reallocate(int64_t old_size, int64_t new_size, int64_t alignment,
							 uint8_t **pointer) override;

  private:
	int64_t limit;
};

/* It lasts as long as any handle or request that came from it. */
struct Store
{
	std::string scheme; /* what a path in `system` lacks to be the user's */
	std::string path;
	std::vector<std::string> secrets;
	std::shared_ptr<arrow::fs::FileSystem> system;
	LimitedPool pool;
	bool (*is_cancelled)(void);
	std::atomic<uint64_t> bytes_read{0};
	std::vector<arrow::fs::FileInfo> files;

	/* On S3, the ETag that each file had when it was first read. */
	std::mutex mutex;
	std::map<int, std::string> tags;

	explicit Store(const StoreOptions &options);

	bool is_local() const
	{
		return scheme.empty();
	}

	/* Throws what the work threw, or a cancel. */
	void await(const std::shared_future<void> &done) const;

	/* A remote store may keep `work` running after a cancel, so that must own what it uses. */
	void request(std::function<void()> work) const;

	template <typename Work> auto ask(Work work) const
	{
		auto answer = std::make_shared<decltype(take(work()))>();

		request([answer, work] { *answer = take(work()); });
		return std::move(*answer);
	}
};

/* Runs `work`, and refuses a file that makes it take too much memory or stack outside the pool. */
void parse_within_limits(const Store &store, bool is_orc, const std::function<void()> &work);

/* On a thread of its own, which takes no signals and which nobody has to wait for. */
std::shared_future<void> start_in_background(std::function<void()> work);

/* The files that the store's path matches, by name. */
std::vector<arrow::fs::FileInfo> find_files(const Store &store);

struct Range
{
	int64_t start;
	int64_t end;
};

struct Piece;
struct File;

struct LakeStore
{
	std::shared_ptr<Store> store;
	std::vector<std::string> paths;
	std::vector<LakeEntry> entries;
	std::map<int, std::shared_ptr<Piece>> expected; /* the tails of files that are not open yet */
	std::deque<std::shared_ptr<File>> recent;
};

/* Starts to fetch the end of a remote file, which has its footer. */
std::shared_ptr<Piece> request_tail(const std::shared_ptr<Store> &store, int entry);

/*
 * For one thread at a time. If the file is remote it needs its `tail`, and starts at once to fetch
 * the `wanted` ranges, which ascend. It then gives no bytes of a file that has changed.
 */
std::shared_ptr<arrow::io::RandomAccessFile> open_input(const std::shared_ptr<Store> &store,
														int entry,
														const std::shared_ptr<Piece> &tail,
														const std::vector<Range> &wanted);

/* Of a file that is not on S3. It waits for the file system. */
void require_unchanged(const Store &store, int entry);

struct Bounds
{
	int64_t least;
	int64_t greatest;
};

/* Those of an ORC file's integer and date fields that can be trusted, by the fields' numbers. */
std::map<int, Bounds> orc_bounds(const std::string &tail, const arrow::Schema &schema);

void add_store_functions(LakeLibrary &library);
void add_reader_functions(LakeLibrary &library);
void add_writer_functions(LakeLibrary &library);

#endif
