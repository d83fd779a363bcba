/* File systems, and requests to them that can be cancelled. */
#include <signal.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include <arrow/filesystem/localfs.h>
#include <arrow/filesystem/s3fs.h>

#include "lake/arrow/shim.h"

namespace fs = arrow::fs;

static const int S3_ATTEMPTS = 3;
static const size_t KEPT_CLIENTS = 8;
static const auto CANCEL_INTERVAL = std::chrono::milliseconds(10);

/* Arrow's threads descend from this one, and so take none of PostgreSQL's signals either. */
std::shared_future<void>
start_in_background(std::function<void()> work)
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
	std::promise<void> outcome;
	std::shared_future<void> done = outcome.get_future();

	std::thread(
		[work = std::move(work), outcome = std::move(outcome)]() mutable
		{
			try
			{
				std::exchange(work, nullptr)();
				outcome.set_value();
			}
			catch (...)
			{
				outcome.set_exception(std::current_exception());
			}
		})
		.detach();
	return done;
}

/* A store's answer may quote the request. */
void
Store::await(const std::shared_future<void> &done) const
{
	while (done.wait_for(CANCEL_INTERVAL) != std::future_status::ready)
		if (is_cancelled())
			throw Problem("57014", "the request was cancelled");
	try
	{
		done.get();
	}
	catch (const Problem &problem)
	{
		std::string cause = problem.what();

		for (const std::string &secret : secrets)
			for (size_t at = 0; (at = cause.find(secret, at)) != std::string::npos; at += 3)
				cause.replace(at, secret.size(), "***");
		throw Problem(problem.sqlstate, cause);
	}
}

void
Store::request(std::function<void()> work) const
{
	if (is_local())
		work();
	else
		await(start_in_background(std::move(work)));
}

/* The SDK's destructors would wait for abandoned requests, or crash under them. */
static void
skip_destructors(int status, void *)
{
	fflush(nullptr);
	_exit(status);
}

/* The wheel's libraries look where the system that built them keeps its certificates. */
static std::string
trusted_certificates()
{
	if (const char *chosen = getenv("SSL_CERT_FILE"))
		return chosen;
	for (const char *path : {"/etc/ssl/certs/ca-certificates.crt",
							 "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"})
		if (access(path, R_OK) == 0)
			return path;
	return "";
}

struct S3Account
{
	std::string endpoint, region, access_key, secret_key, session_token;
	bool asks_instance;
	int timeout_seconds;

	bool operator==(const S3Account &) const = default;
};

static arrow::Result<std::shared_ptr<fs::S3FileSystem>>
make_client(const S3Account &account)
{
	check(fs::EnsureS3Initialized());

	fs::S3Options options;

	options.region = account.region.empty() ? "us-east-1" : account.region;
	options.connect_timeout = options.request_timeout = account.timeout_seconds;
	options.retry_strategy = fs::S3RetryStrategy::GetAwsStandardRetryStrategy(S3_ATTEMPTS);
	options.background_writes = false;
	options.tls_ca_file_path = trusted_certificates();
	if (size_t colon = account.endpoint.find("://"); colon != std::string::npos)
	{
		options.scheme = account.endpoint.substr(0, colon);
		options.endpoint_override = account.endpoint.substr(colon + strlen("://"));
	}
	if (!account.access_key.empty())
		options.ConfigureAccessKey(account.access_key, account.secret_key, account.session_token);
	else if (account.asks_instance)
		options.ConfigureDefaultCredentials();
	else
		options.ConfigureAnonymousCredentials();

	auto client = fs::S3FileSystem::Make(options);
	static const int registered [[maybe_unused]] = on_exit(skip_destructors, nullptr);

	return client;
}

/* A client that nothing else uses any more is used again, for its open connections. */
static std::shared_ptr<fs::FileSystem>
connect_to_s3(const Store &store, const StoreOptions &given)
{
	static std::deque<std::pair<S3Account, std::shared_ptr<fs::FileSystem>>> clients;
	auto text = [](const char *option) { return std::string(option != nullptr ? option : ""); };
	S3Account account = {
		text(given.endpoint),      text(given.region),
		text(given.access_key),    text(given.secret_key),
		text(given.session_token), given.instance_credentials && given.access_key == nullptr,
		given.timeout_seconds};

	setenv("AWS_EC2_METADATA_DISABLED", account.asks_instance ? "false" : "true", true);
	for (const auto &[known, client] : clients)
		if (client.use_count() == 1 && known == account)
			return client;
	clients.emplace_front(account, store.ask([account] { return make_client(account); }));
	clients.resize(std::min(clients.size(), KEPT_CLIENTS));
	return clients.front().second;
}

Store::Store(const StoreOptions &options)
	: path(options.path), pool(options.memory_limit), is_cancelled(options.is_cancelled)
{
	for (const char *secret : {options.secret_key, options.session_token})
		if (secret != nullptr && *secret != '\0')
			secrets.push_back(secret);
	if (path.starts_with("s3://"))
	{
		scheme = "s3://";
		system = connect_to_s3(*this, options);
	}
	else if (path.starts_with("hdfs://"))
	{
		scheme = path.substr(0, path.find('/', strlen("hdfs://")));
		system = ask([uri = scheme] { return fs::FileSystemFromUri(uri); });
	}
	else
		system = std::make_shared<fs::LocalFileSystem>();
	path.erase(0, scheme.size());
	while (path.size() > 1 && path.ends_with('/'))
		path.pop_back();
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

static LakeStore *
store_open(const StoreOptions *options, LakeError *error)
{
	LakeStore *handle = nullptr;

	guarded(error, "open", options->path,
			[&] {
				handle = new LakeStore{std::make_shared<Store>(*options), {}, {}, {}, {}};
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
