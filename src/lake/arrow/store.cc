/* File systems, the listing of files, and reads that can be counted and cancelled. */
#include <fnmatch.h>
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <thread>

#include <arrow/buffer.h>
#include <arrow/filesystem/localfs.h>
#include <arrow/filesystem/s3fs.h>

#include "lake/arrow/shim.h"

namespace fs = arrow::fs;

static const int S3_ATTEMPTS = 3;
static const auto CANCEL_INTERVAL = std::chrono::milliseconds(10);

/* Arrow's threads descend from this one, and so take none of PostgreSQL's signals either. */
static void
start_deaf_thread(std::packaged_task<void()> task)
{
	struct Deafness
	{
		sigset_t before;

		Deafness()
		{
			sigset_t all;

			sigfillset(&all);
			pthread_sigmask(SIG_SETMASK, &all, &before);
		}
		~Deafness()
		{
			pthread_sigmask(SIG_SETMASK, &before, nullptr);
		}
	} deafness;

	std::thread(std::move(task)).detach();
}

void
Store::request(std::function<void()> work) const
{
	if (scheme.empty())
		return work();
	std::packaged_task<void()> task(std::move(work));
	std::future<void> done = task.get_future();

	start_deaf_thread(std::move(task));
	while (done.wait_for(CANCEL_INTERVAL) != std::future_status::ready)
		if (is_cancelled())
			throw Problem("57014", "the request was cancelled");
	done.get();
}

template <typename Work>
static auto
ask(const Store &store, Work work)
{
	auto answer = std::make_shared<decltype(take(work()))>();

	store.request([answer, work] { *answer = take(work()); });
	return std::move(*answer);
}

fs::FileInfo
Store::describe(const std::string &file) const
{
	return ask(*this, [system = system, file] { return system->GetFileInfo(file); });
}

/* The SDK's destructors would wait for abandoned requests, or crash under them. */
static void
skip_destructors(int status, void *)
{
	fflush(nullptr);
	_exit(status);
}

static std::shared_ptr<fs::FileSystem>
connect_to_s3(const Store &store, const StoreOptions &given)
{
	auto text = [](const char *option) { return std::string(option != nullptr ? option : ""); };
	bool has_key = given.access_key != nullptr;
	bool asks_instance = given.instance_credentials && !has_key;
	fs::S3Options options;

	setenv("AWS_EC2_METADATA_DISABLED", asks_instance ? "false" : "true", true);
	options.region = given.region != nullptr ? given.region : "us-east-1";
	options.connect_timeout = options.request_timeout = given.timeout_seconds;
	options.background_writes = false;
	if (given.endpoint != nullptr)
	{
		const char *separator = strstr(given.endpoint, "://");

		options.scheme.assign(given.endpoint, separator);
		options.endpoint_override = separator + strlen("://");
	}
	return ask(store,
			   [=, key = text(given.access_key), secret = text(given.secret_key),
				token = text(given.session_token)]
			   {
				   fs::S3Options complete = options;

				   check(fs::EnsureS3Initialized());
				   complete.retry_strategy =
					   fs::S3RetryStrategy::GetAwsStandardRetryStrategy(S3_ATTEMPTS);
				   if (has_key)
					   complete.ConfigureAccessKey(key, secret, token);
				   else if (asks_instance)
					   complete.ConfigureDefaultCredentials();
				   else
					   complete.ConfigureAnonymousCredentials();

				   auto system = fs::S3FileSystem::Make(complete);
				   static const int registered [[maybe_unused]] =
					   on_exit(skip_destructors, nullptr);

				   return system;
			   });
}

Store::Store(const StoreOptions &options)
	: path(options.path), pool(options.memory_limit), is_cancelled(options.is_cancelled)
{
	if (path.starts_with("s3://"))
	{
		scheme = "s3://";
		system = connect_to_s3(*this, options);
	}
	else if (path.starts_with("hdfs://"))
	{
		scheme = path.substr(0, path.find('/', strlen("hdfs://")));
		system = ask(*this, [uri = scheme] { return fs::FileSystemFromUri(uri); });
	}
	else
		system = std::make_shared<fs::LocalFileSystem>();
	path.erase(0, scheme.size());
	while (path.size() > 1 && path.ends_with('/'))
		path.pop_back();
}

static std::vector<std::string>
components(const std::string &path)
{
	std::vector<std::string> names;

	for (size_t start = 0, end; start < path.size(); start = end + 1)
	{
		end = std::min(path.find('/', start), path.size());
		if (end > start)
			names.push_back(path.substr(start, end - start));
	}
	return names;
}

/* Writers keep their markers and unfinished files under such names. */
static bool
is_hidden(const std::string &name)
{
	return name[0] == '.' || (name[0] == '_' && name.find('=') == std::string::npos);
}

/* Whether the pattern matches the file, or a folder above it. "**" spans any number of folders. */
static bool
matches(const std::vector<std::string> &pattern, const std::vector<std::string> &names)
{
	std::vector<bool> reached(names.size() + 1);

	reached[0] = true;
	for (const std::string &part : pattern)
	{
		for (size_t i = 1; part == "**" && i <= names.size(); i++)
			reached[i] = reached[i] || reached[i - 1];
		for (size_t i = names.size(); part != "**" && i <= names.size(); i--)
			reached[i] =
				i > 0 && reached[i - 1] && fnmatch(part.c_str(), names[i - 1].c_str(), 0) == 0;
	}
	return std::ranges::count(reached, true) > 0 && std::ranges::none_of(names, is_hidden);
}

static std::vector<fs::FileInfo>
find_files(const Store &store)
{
	size_t wildcard = store.path.find_first_of("*?[");
	fs::FileInfo literal = store.describe(store.path);
	fs::FileSelector selector;

	if (literal.IsFile())
		return {literal};
	bool is_glob = wildcard != std::string::npos && !literal.IsDirectory();
	size_t base_length = is_glob ? store.path.rfind('/', wildcard) : store.path.size();

	if (base_length == std::string::npos || base_length == 0)
		throw Problem(SQLSTATE_UNDEFINED_FILE,
					  "the first folder or the bucket must be spelled out");
	selector.base_dir = store.path.substr(0, base_length);
	selector.recursive = selector.allow_not_found = true;

	auto files =
		ask(store, [system = store.system, selector] { return system->GetFileInfo(selector); });
	auto pattern = components(store.path.substr(base_length));
	size_t base_depth = components(selector.base_dir).size();

	std::erase_if(files,
				  [&](const fs::FileInfo &file)
				  {
					  auto names = components(file.path());

					  names.erase(names.begin(),
								  names.begin() + std::min(base_depth, names.size()));
					  return !file.IsFile() || !matches(pattern, names);
				  });
	std::ranges::sort(files, fs::FileInfo::ByPath());
	return files;
}

static const LakeEntry *
store_list(LakeStore *handle, int *count, LakeError *error)
{
	Store &store = *handle->store;
	auto list = [&]
	{
		store.files = find_files(store);
		if (store.files.empty())
			throw Problem(SQLSTATE_UNDEFINED_FILE, "no file matches");
		for (const fs::FileInfo &file : store.files)
			handle->paths.push_back(store.scheme + file.path());
		for (size_t i = 0; i < store.files.size(); i++)
			handle->entries.push_back({handle->paths[i].c_str(), store.files[i].size()});
		*count = (int) store.files.size();
	};

	return guarded(error, "list", store.scheme + store.path, list) ? handle->entries.data()
																   : nullptr;
}

/* The readers ask only for ranges. */
class WatchedFile : public arrow::io::RandomAccessFile
{
  public:
	WatchedFile(std::shared_ptr<Store> owner, const fs::FileInfo &info)
		: store(std::move(owner)), size(info.size()),
		  file(ask(*store, [system = store->system, info] { return system->OpenInputFile(info); }))
	{
	}

	arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t position, int64_t count) override
	{
		count = std::min(count, std::max<int64_t>(size - position, 0));
		store->pool.admit(count);
		store->bytes_read += count;
		return ask(*store,
				   [file = file, position, count] { return file->ReadAt(position, count); });
	}

	arrow::Result<int64_t> ReadAt(int64_t position, int64_t count, void *out) override
	{
		if (store->scheme.empty())
		{
			store->bytes_read += count;
			return file->ReadAt(position, count, out);
		}
		auto buffer = take(ReadAt(position, count));

		memcpy(out, buffer->data(), buffer->size());
		return buffer->size();
	}

	arrow::Result<int64_t> GetSize() override
	{
		return size;
	}
	arrow::Status Close() override
	{
		return arrow::Status::OK();
	}
	bool closed() const override
	{
		return false;
	}
	arrow::Status Seek(int64_t) override
	{
		return no_position();
	}
	arrow::Result<int64_t> Tell() const override
	{
		return no_position();
	}
	arrow::Result<int64_t> Read(int64_t, void *) override
	{
		return no_position();
	}
	arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t) override
	{
		return no_position();
	}

  private:
	std::shared_ptr<Store> store;
	int64_t size;
	std::shared_ptr<arrow::io::RandomAccessFile> file;

	static arrow::Status no_position()
	{
		return arrow::Status::NotImplemented("the file has no position");
	}
};

std::shared_ptr<arrow::io::RandomAccessFile>
open_input(const std::shared_ptr<Store> &store, const fs::FileInfo &info)
{
	return std::make_shared<WatchedFile>(store, info);
}

static LakeStore *
store_open(const StoreOptions *options, LakeError *error)
{
	LakeStore *handle = nullptr;

	guarded(error, "open", options->path,
			[&] {
				handle = new LakeStore{std::make_shared<Store>(*options), {}, {}};
			});
	return handle;
}

void
add_store_functions(LakeLibrary &library)
{
	library.store_open = store_open;
	library.store_close = [](LakeStore *handle) { delete handle; };
	library.store_list = store_list;
	library.store_bytes_read = [](const LakeStore *handle) -> uint64_t
	{ return handle->store->bytes_read; };
}
