/* A file is written under a hidden name and then renamed; on S3 an upload is atomic by itself. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#include <arrow/adapters/orc/adapter.h>
#include <arrow/array/concatenate.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include "lake/arrow/shim.h"

using arrow::adapters::orc::ORCFileWriter;

static const auto ABANDON_TIME = std::chrono::milliseconds(200);

/* Shared with the requests, which may outlast a cancelled export. */
struct Output
{
	std::shared_ptr<Store> store;
	std::string draft;
	std::shared_ptr<arrow::Schema> schema;
	std::shared_ptr<arrow::io::OutputStream> stream;
	std::unique_ptr<parquet::arrow::FileWriter> parquet;
	std::unique_ptr<ORCFileWriter> orc;
	bool finished = false;

	~Output()
	{
		if (finished || stream == nullptr)
			return;
		(void) stream->Abort();
		if (draft != store->path)
			(void) store->system->DeleteFile(draft);
	}
};

struct LakeWriter
{
	std::shared_ptr<Output> output;
};

static bool
perform(const std::shared_ptr<Output> &output, LakeError *error, std::function<void(Output &)> work)
{
	const Store &store = *output->store;

	return guarded(error, "write", store.scheme + store.path,
				   [&] { store.request([output, work] { work(*output); }); });
}

static void
start(Output &output, bool is_orc)
{
	const Store &store = *output.store;
	arrow::adapters::orc::WriteOptions orc_options;
	parquet::WriterProperties::Builder properties;

	output.draft = store.path;
	if (store.scheme != "s3://")
		output.draft.insert(store.path.rfind('/') + 1, "." + std::to_string(getpid()) + ".");
	output.stream = take(store.system->OpenOutputStream(output.draft));
	orc_options.compression = arrow::Compression::ZSTD;
	properties.compression(arrow::Compression::ZSTD)->enable_store_decimal_as_integer();
	if (is_orc)
		output.orc = take(ORCFileWriter::Open(output.stream.get(), orc_options));
	else
		output.parquet = take(parquet::arrow::FileWriter::Open(
			*output.schema, arrow::system_memory_pool(), output.stream, properties.build()));
}

static void
write_table(Output &output, const arrow::Table &table)
{
	check(output.orc != nullptr ? output.orc->Write(table) : output.parquet->WriteTable(table));
}

/* As with COPY, everyone may read it, which the server's umask would forbid. */
static void
flush_to_disk(const std::string &path)
{
	int descriptor = open(path.c_str(), O_RDONLY);
	int cause = descriptor < 0 || fsync(descriptor) != 0 ? errno : 0;

	(void) fchmod(descriptor, 0644);
	close(descriptor);
	if (cause != 0)
		throw Problem(SQLSTATE_IO_ERROR, strerror(cause));
}

static void
finish(Output &output)
{
	const Store &store = *output.store;

	/* ORC's writer learns the columns from its first table. */
	if (output.orc != nullptr)
		write_table(output, *take(arrow::Table::MakeEmpty(output.schema)));
	check(output.orc != nullptr ? output.orc->Close() : output.parquet->Close());
	check(output.stream->Close());
	if (store.is_local())
		flush_to_disk(output.draft);
	if (output.draft != store.path)
		check(store.system->Move(output.draft, store.path));
	output.finished = true;
}

static LakeWriter *
writer_open(LakeStore *handle, ArrowSchema *schema, bool is_orc, LakeError *error)
{
	std::unique_ptr<LakeWriter> writer;
	auto prepare = [&]
	{
		writer = std::make_unique<LakeWriter>(std::make_shared<Output>());
		writer->output->store = handle->store;
		writer->output->schema = take(arrow::ImportSchema(schema));
	};

	return guarded(error, "write", handle->store->path, prepare) &&
				   perform(writer->output, error,
						   [is_orc](Output &output) { start(output, is_orc); })
			   ? writer.release()
			   : nullptr;
}

/* A request works on a copy, because the caller frees the rows after a cancel. */
static bool
writer_add_group(LakeWriter *writer, ArrowArray *rows, LakeError *error)
{
	std::shared_ptr<arrow::Table> table;
	auto import = [&]
	{
		auto batch = take(arrow::ImportRecordBatch(rows, writer->output->schema));
		arrow::ArrayVector columns;

		for (const auto &column : batch->columns())
			columns.push_back(take(arrow::Concatenate({column}, arrow::system_memory_pool())));
		table = arrow::Table::Make(batch->schema(), columns, batch->num_rows());
	};

	return guarded(error, "write", writer->output->store->path, import) &&
		   perform(writer->output, error, [table](Output &output) { write_table(output, *table); });
}

/* Giving up an upload is one more request, which a cancelled export must not wait for. */
static void
writer_close(LakeWriter *writer)
{
	LakeError ignored;
	auto abandon = [&]
	{ start_in_background([output = std::move(writer->output)] {}).wait_for(ABANDON_TIME); };

	if (writer != nullptr && !writer->output->store->is_local())
		guarded(&ignored, "write", "", abandon);
	delete writer;
}

void
add_writer_functions(LakeLibrary &library)
{
	library.writer_open = writer_open;
	library.writer_close = writer_close;
	library.writer_add_group = writer_add_group;
	library.writer_finish = [](LakeWriter *writer, LakeError *error)
	{ return perform(writer->output, error, finish); };
}
