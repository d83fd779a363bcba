/* Each row group or stripe has a reader of its own, so that several threads can read one file. */
#include <algorithm>

#include <arrow/adapters/orc/adapter.h>
#include <arrow/array/builder_base.h>
#include <arrow/c/bridge.h>
#include <arrow/c/helpers.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include "lake/arrow/shim.h"

using arrow::adapters::orc::ORCFileReader;
using parquet::arrow::SchemaField;

static const int64_t LOCAL_READ_SIZE = 256 << 10;
static const int64_t REMOTE_READ_SIZE = 4 << 20;

/* Every batch gets a copy of the dictionary, so only a small one is worth keeping. */
static const int64_t MAX_DICTIONARY_BYTES = 16 << 10;

struct Exported : LakeBatch
{
	Exported() : LakeBatch{}
	{
	}
	Exported(const Exported &) = delete;
	~Exported()
	{
		clear();
	}
	void clear()
	{
		ArrowSchemaRelease(&schema);
		ArrowArrayRelease(&array);
	}
};

struct File
{
	std::shared_ptr<Store> store;
	arrow::fs::FileInfo info;
	std::string name;
	std::shared_ptr<arrow::io::RandomAccessFile> input;
	std::shared_ptr<arrow::Schema> schema;
	std::vector<int64_t> group_rows;
	std::shared_ptr<parquet::FileMetaData> metadata; /* null for ORC */
	parquet::arrow::SchemaManifest manifest;
};

struct LakeFile
{
	std::shared_ptr<File> file;
	Exported schema;
	Exported range;
};

struct LakeGroup
{
	std::shared_ptr<File> file;
	int number;
	std::vector<int> fields;
	int64_t rows_left;
	std::unique_ptr<parquet::arrow::FileReader> parquet;
	std::unique_ptr<ORCFileReader> orc;
	std::shared_ptr<arrow::RecordBatchReader> batches;
	Exported batch;
};

static parquet::ReaderProperties
page_properties(Store &store)
{
	parquet::ReaderProperties properties(&store.pool);

	properties.enable_buffered_stream();
	properties.set_buffer_size(store.scheme.empty() ? LOCAL_READ_SIZE : REMOTE_READ_SIZE);
	properties.set_page_checksum_verification(true);
	return properties;
}

static parquet::ArrowReaderProperties
column_properties()
{
	parquet::ArrowReaderProperties properties(false);

	properties.set_pre_buffer(false);
	properties.set_batch_size(LAKE_BATCH_ROWS);
	properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
	properties.set_arrow_extensions_enabled(true);
	properties.set_smallest_decimal_enabled(true);
	return properties;
}

static void
describe_parquet(File &file)
{
	arrow::FieldVector fields;

	file.metadata =
		parquet::ParquetFileReader::Open(file.input, page_properties(*file.store))->metadata();
	check(parquet::arrow::SchemaManifest::Make(file.metadata->schema(),
											   file.metadata->key_value_metadata(),
											   column_properties(), &file.manifest));
	for (const SchemaField &field : file.manifest.schema_fields)
		fields.push_back(field.field);
	file.schema = arrow::schema(fields);
	for (int i = 0; i < file.metadata->num_row_groups(); i++)
		file.group_rows.push_back(file.metadata->RowGroup(i)->num_rows());
}

static void
describe_orc(File &file)
{
	auto reader = take(ORCFileReader::Open(file.input, &file.store->pool));

	file.schema = take(reader->ReadSchema());
	for (int64_t i = 0; i < reader->NumberOfStripes(); i++)
		file.group_rows.push_back(reader->GetStripeInformation(i).num_rows);
}

static void
describe(File &file)
{
	if (file.info.size() == 0)
		throw Problem(SQLSTATE_BAD_FILE, "the file is empty");
	file.input = open_input(file.store, file.info);

	std::string magic = take(file.input->ReadAt(0, 4))->ToString();

	if (magic == "PAR1")
		describe_parquet(file);
	else if (magic.starts_with("ORC"))
		describe_orc(file);
	else
		throw Problem(SQLSTATE_BAD_FILE, magic == "PARE" ? "the file is encrypted"
														 : "the file is neither Parquet nor ORC");
	if (std::ranges::any_of(file.group_rows, [](int64_t rows) { return rows < 0; }))
		throw Problem(SQLSTATE_BAD_FILE, "a row count is negative");
}

static LakeFile *
file_open(LakeStore *store, int entry, LakeError *error)
{
	std::unique_ptr<LakeFile> handle;
	auto open = [&]
	{
		handle = std::make_unique<LakeFile>();

		File &file = *(handle->file = std::make_shared<File>());

		file.store = store->store;
		file.info = file.store->files[entry];
		file.name = store->paths[entry];
		describe(file);
		check(arrow::ExportSchema(*file.schema, &handle->schema.schema));
	};

	return guarded(error, "read", store->paths[entry], open) ? handle.release() : nullptr;
}

/* The library withholds those of writers that sorted in the wrong order. */
static std::shared_ptr<parquet::Statistics>
statistics_of(const File &file, int group, int field)
{
	if (file.metadata == nullptr || !file.manifest.schema_fields[field].is_leaf())
		return nullptr;
	return file.metadata->RowGroup(group)
		->ColumnChunk(file.manifest.schema_fields[field].column_index)
		->statistics();
}

/* The bounds of floats leave out NaN, and those of strings may be truncated. */
static bool
has_exact_bounds(const parquet::Statistics &statistics)
{
	return statistics.HasMinMax() && (statistics.physical_type() == parquet::Type::INT32 ||
									  statistics.physical_type() == parquet::Type::INT64 ||
									  statistics.descr()->logical_type()->is_decimal());
}

static const LakeBatch *
file_range(LakeFile *handle, int group, int field)
{
	LakeError ignored;
	auto find = [&]
	{
		auto statistics = statistics_of(*handle->file, group, field);
		std::shared_ptr<arrow::Scalar> least, greatest;

		if (statistics == nullptr || !has_exact_bounds(*statistics))
			return;
		check(parquet::arrow::StatisticsAsScalars(*statistics, &least, &greatest));

		const auto &type = *handle->file->schema->field(field)->type();
		auto builder = take(arrow::MakeBuilder(least->type, arrow::system_memory_pool()));

		if (!least->type->Equals(type) && !arrow::is_decimal(type.id()))
			return;
		check(builder->AppendScalars({least, greatest}));
		check(arrow::ExportArray(*take(builder->Finish()), &handle->range.array,
								 &handle->range.schema));
	};

	handle->range.clear();
	guarded(&ignored, "read", handle->file->name, find);
	return handle->range.array.release != nullptr ? &handle->range : nullptr;
}

static int64_t
file_distinct(const LakeFile *handle, int group, int field)
{
	LakeError ignored;
	int64_t count = 0;

	guarded(&ignored, "read", handle->file->name,
			[&]
			{
				auto statistics = statistics_of(*handle->file, group, field);

				if (statistics != nullptr && statistics->HasDistinctCount())
					count = statistics->distinct_count();
			});
	return count;
}

static void
collect_leaves(const SchemaField &field, std::vector<int> &leaves)
{
	if (field.is_leaf())
		leaves.push_back(field.column_index);
	for (const SchemaField &child : field.children)
		collect_leaves(child, leaves);
}

static bool
has_small_dictionary(const parquet::ColumnChunkMetaData &chunk)
{
	return chunk.has_dictionary_page() &&
		   chunk.data_page_offset() - chunk.dictionary_page_offset() <= MAX_DICTIONARY_BYTES;
}

static void
start_row_group(LakeGroup &group)
{
	const File &file = *group.file;
	auto metadata = file.metadata->RowGroup(group.number);
	auto properties = column_properties();
	std::vector<int> leaves;

	for (int index : group.fields)
	{
		const SchemaField &field = file.manifest.schema_fields[index];

		collect_leaves(field, leaves);
		if (field.field->type()->id() == arrow::Type::STRING &&
			has_small_dictionary(*metadata->ColumnChunk(field.column_index)))
			properties.set_read_dictionary(field.column_index, true);
	}
	group.parquet = take(parquet::arrow::FileReader::Make(
		&file.store->pool,
		parquet::ParquetFileReader::Open(file.input, page_properties(*file.store), file.metadata),
		properties));
	group.batches = take(group.parquet->GetRecordBatchReader({group.number}, leaves));
}

static void
start_stripe(LakeGroup &group)
{
	std::vector<std::string> names;

	for (int index : group.fields)
		names.push_back(group.file->schema->field(index)->name());
	group.orc = take(ORCFileReader::Open(group.file->input, &group.file->store->pool));
	group.file->store->pool.admit(group.orc->GetStripeInformation(group.number).length);
	group.batches = take(group.orc->GetStripeReader(group.number, LAKE_BATCH_ROWS, names));
}

static void
require_unchanged(const File &file)
{
	arrow::fs::FileInfo now = file.store->describe(file.info.path());
	auto difference = std::chrono::abs(now.mtime() - file.info.mtime());

	/* A remote store may give the time in seconds here, and more exactly in a listing. */
	if (now.size() != file.info.size() ||
		difference.count() >= (file.store->scheme.empty() ? 1 : 1'000'000'000))
		throw Problem(SQLSTATE_IO_ERROR, "the file changed during the query");
}

static void
read_batch(LakeGroup &group)
{
	if (group.batches == nullptr)
		(group.file->metadata != nullptr ? start_row_group : start_stripe)(group);

	auto batch = take(group.batches->Next());

	if (batch == nullptr ||
		batch->num_rows() > std::min<int64_t>(group.rows_left, LAKE_BATCH_ROWS) ||
		batch->num_columns() != (int) group.fields.size())
		throw Problem(SQLSTATE_BAD_FILE, "the rows do not match the file's metadata");
	check(batch->Validate());
	group.rows_left -= batch->num_rows();
	check(arrow::ExportRecordBatch(*batch, &group.batch.array, &group.batch.schema));
}

/* A change to the file is the likelier cause of any other error, and voids the rows too. */
static const LakeBatch *
group_next(LakeGroup *group, bool *is_last, LakeError *error)
{
	const File &file = *group->file;

	group->batch.clear();
	bool read = guarded(error, "read", file.name, [&] { read_batch(*group); });

	*is_last = group->rows_left == 0;
	if (*is_last || file.store->scheme.empty())
		read &= guarded(error, "read", file.name, [&] { require_unchanged(file); });
	return read ? &group->batch : nullptr;
}

static LakeGroup *
group_open(LakeFile *handle, int number, const int *fields, int count, LakeError *error)
{
	LakeGroup *group = nullptr;
	auto file = handle->file;

	guarded(error, "read", file->name,
			[&]
			{
				group = new LakeGroup{
					file, number, {fields, fields + count}, file->group_rows[number], {}, {},
					{},   {}};
			});
	return group;
}

void
add_reader_functions(LakeLibrary &library)
{
	library.file_open = file_open;
	library.file_close = [](LakeFile *handle) { delete handle; };
	library.file_schema = [](const LakeFile *handle) { return &handle->schema.schema; };
	library.file_group_count = [](const LakeFile *handle)
	{ return (int) handle->file->group_rows.size(); };
	library.file_group_rows = [](const LakeFile *handle, int group)
	{ return handle->file->group_rows[group]; };
	library.file_range = file_range;
	library.file_distinct = file_distinct;
	library.group_open = group_open;
	library.group_close = [](LakeGroup *group) { delete group; };
	library.group_next = group_next;
}
