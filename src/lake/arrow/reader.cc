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

/* Columns are read whole, which spares a copy, if a row group's come to no more than this. */
static const int64_t WHOLE_READ_BYTES = 8 << 20;
static const int64_t READ_SIZE = 128 << 10;

static const int64_t BATCH_BYTES = 4 << 20;
static const int64_t USUAL_COMPRESSION = 4;
static const int64_t SMALL_STRIPE_BYTES = 1 << 20;
static const size_t RECENT_FILES = 4;
static const size_t EXPECTED_FILES = 64;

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
	int entry;
	std::string name;
	std::shared_ptr<Piece> tail; /* null if the file is local */
	std::shared_ptr<arrow::Schema> schema;
	std::vector<int64_t> group_rows;
	std::shared_ptr<parquet::FileMetaData> metadata; /* null for ORC */
	parquet::arrow::SchemaManifest manifest;
	std::vector<Range> stripes;
	std::map<int, Bounds> bounds; /* of all stripes together */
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
	bool reads_all_fields = false;
	int64_t rows_left;
	int64_t stored_bytes = 0;
	int64_t batch_rows;
	std::shared_ptr<arrow::io::RandomAccessFile> input;
	std::unique_ptr<parquet::arrow::FileReader> parquet;
	std::unique_ptr<ORCFileReader> orc;
	std::shared_ptr<arrow::RecordBatchReader> batches;
	Exported batch;
};

static parquet::ReaderProperties
page_properties(Store &store)
{
	parquet::ReaderProperties properties(&store.pool);

	properties.set_buffer_size(READ_SIZE);
	properties.set_footer_read_size(8);
	properties.set_page_checksum_verification(true);
	return properties;
}

static parquet::ArrowReaderProperties
column_properties()
{
	parquet::ArrowReaderProperties properties(false);

	properties.set_pre_buffer(false);
	properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
	properties.set_arrow_extensions_enabled(true);
	properties.set_smallest_decimal_enabled(true);
	return properties;
}

/* Arrow takes an enumeration's labels for bytes. */
static std::shared_ptr<arrow::Field>
declared_field(const File &file, const SchemaField &field)
{
	return field.is_leaf() &&
				   file.metadata->schema()->Column(field.column_index)->logical_type()->is_enum()
			   ? field.field->WithType(arrow::utf8())
			   : field.field;
}

static void
describe_parquet(File &file, const std::shared_ptr<arrow::io::RandomAccessFile> &input)
{
	arrow::FieldVector fields;

	file.metadata =
		parquet::ParquetFileReader::Open(input, page_properties(*file.store))->metadata();
	check(parquet::arrow::SchemaManifest::Make(file.metadata->schema(),
											   file.metadata->key_value_metadata(),
											   column_properties(), &file.manifest));
	for (const SchemaField &field : file.manifest.schema_fields)
		fields.push_back(declared_field(file, field));
	file.schema = arrow::schema(fields);
	for (int i = 0; i < file.metadata->num_row_groups(); i++)
		file.group_rows.push_back(file.metadata->RowGroup(i)->num_rows());
}

static void
describe_orc(File &file, const std::shared_ptr<arrow::io::RandomAccessFile> &input)
{
	auto reader = take(ORCFileReader::Open(input, &file.store->pool));

	file.schema = take(reader->ReadSchema());
	file.bounds = orc_bounds(reader->GetSerializedFileTail(), *file.schema);
	for (int64_t i = 0; i < reader->NumberOfStripes(); i++)
	{
		auto stripe = reader->GetStripeInformation(i);

		file.group_rows.push_back(stripe.num_rows);
		file.stripes.push_back({stripe.offset, stripe.offset + stripe.length});
	}
}

/* The end of a sound file tells its format, which spares a remote one a request. */
static void
describe(File &file)
{
	auto input = open_input(file.store, file.entry, file.tail, {});
	int64_t size = file.store->files[file.entry].size();
	auto magic_at = [&](int64_t position) { return take(input->ReadAt(position, 4))->ToString(); };

	if (size == 0)
		throw Problem(SQLSTATE_BAD_FILE, "the file is empty");
	std::string end = magic_at(std::max<int64_t>(size - 4, 0));
	bool end_will_do = !file.store->is_local() && (end == "PAR1" || end.starts_with("ORC"));
	std::string magic = end_will_do ? end : magic_at(0);

	if (magic == "PAR1" && end != magic)
		throw Problem(SQLSTATE_BAD_FILE, "the file is truncated or damaged: it has no footer");
	if (magic == "PAR1")
		parse_within_limits(*file.store, false, [&] { describe_parquet(file, input); });
	else if (magic.starts_with("ORC"))
		parse_within_limits(*file.store, true, [&] { describe_orc(file, input); });
	else
		throw Problem(SQLSTATE_BAD_FILE, magic == "PARE" ? "the file is encrypted"
														 : "the file is neither Parquet nor ORC");
	if (std::ranges::any_of(file.group_rows, [](int64_t rows) { return rows < 0; }))
		throw Problem(SQLSTATE_BAD_FILE, "a row count is negative");
}

/* A change to the file is the likelier cause of any other error, and voids what was read too. */
static bool
read_guarded(const File &file, LakeError *error, const std::function<void()> &work)
{
	bool was_read = guarded(error, "read", file.name, work);

	return (!file.store->is_local() ||
			guarded(error, "read", file.name,
					[&] { require_unchanged(*file.store, file.entry); })) &&
		   was_read;
}

static void
file_expect(LakeStore *store, int entry)
{
	LakeError ignored;
	auto start = [&]
	{
		if (store->expected.size() >= EXPECTED_FILES)
			store->expected.clear();
		store->expected[entry] = request_tail(store->store, entry);
	};

	if (!store->store->is_local() && !store->expected.contains(entry) &&
		std::ranges::count(store->recent, entry, &File::entry) == 0)
		guarded(&ignored, "read", store->paths[entry], start);
}

static LakeFile *
file_open(LakeStore *store, int entry, LakeError *error)
{
	std::unique_ptr<LakeFile> handle;
	auto recent = std::ranges::find(store->recent, entry, &File::entry);
	auto file = recent != store->recent.end() ? *recent : nullptr;
	bool is_new = file == nullptr;
	auto prepare = [&]
	{
		file = std::make_shared<File>();
		file->store = store->store;
		file->entry = entry;
		file->name = store->paths[entry];
		if (auto expected = store->expected.extract(entry))
			file->tail = expected.mapped();
		else if (!file->store->is_local())
			file->tail = request_tail(file->store, entry);
	};
	auto open = [&]
	{
		if (is_new)
		{
			describe(*file);
			store->recent.push_front(file);
			store->recent.resize(std::min(store->recent.size(), RECENT_FILES));
		}
		handle = std::make_unique<LakeFile>();
		handle->file = file;
		check(arrow::ExportSchema(*file->schema, &handle->schema.schema));
	};

	if (is_new && !guarded(error, "read", store->paths[entry], prepare))
		return nullptr;
	return read_guarded(*file, error, open) ? handle.release() : nullptr;
}

static std::shared_ptr<parquet::Statistics>
statistics_of(const File &file, int group, int field)
{
	if (file.metadata == nullptr || !file.manifest.schema_fields[field].is_leaf())
		return nullptr;
	return file.metadata->RowGroup(group)
		->ColumnChunk(file.manifest.schema_fields[field].column_index)
		->statistics();
}

/*
 * The bounds of floats leave out NaN, and those of strings may be truncated. A file that declares
 * no order has compared signed integers, or the signed bytes of a decimal. parquet-cpp got the
 * bytes of decimals wrong until it was renamed.
 */
static bool
has_exact_bounds(const File &file, const parquet::Statistics &statistics)
{
	const parquet::ColumnDescriptor &column = *statistics.descr();
	bool declares_order =
		column.column_order().get_order() == parquet::ColumnOrder::TYPE_DEFINED_ORDER;

	if (!statistics.HasMinMax() || !statistics.is_min_value_exact().value_or(true) ||
		!statistics.is_max_value_exact().value_or(true))
		return false;
	if (column.physical_type() == parquet::Type::INT32 ||
		column.physical_type() == parquet::Type::INT64)
		return declares_order || column.sort_order() == parquet::SortOrder::SIGNED;
	return column.logical_type()->is_decimal() && declares_order &&
		   file.metadata->writer_version().application_ != "parquet-cpp" &&
		   (int) statistics.EncodeMin().size() == column.type_length() &&
		   (int) statistics.EncodeMax().size() == column.type_length();
}

/* Arrow's own schema, if the file has one, may differ in a decimal's width or a zone's name. */
static bool
means_the_same(const arrow::DataType &bound, const arrow::DataType &column)
{
	auto is_instant = [](const arrow::DataType &type)
	{
		return type.id() == arrow::Type::TIMESTAMP &&
			   !static_cast<const arrow::TimestampType &>(type).timezone().empty();
	};

	return bound.Equals(column) || arrow::is_decimal(column.id()) ||
		   (is_instant(bound) && is_instant(column));
}

static arrow::ScalarVector
row_group_bounds(const File &file, int group, int field)
{
	auto statistics = statistics_of(file, group, field);
	std::shared_ptr<arrow::Scalar> least, greatest;

	if (statistics == nullptr || !has_exact_bounds(file, *statistics))
		return {};
	check(parquet::arrow::StatisticsAsScalars(*statistics, &least, &greatest));
	if (!means_the_same(*least->type, *file.schema->field(field)->type()))
		return {};
	return {least, greatest};
}

static arrow::ScalarVector
stripe_bounds(const File &file, int, int field)
{
	auto found = file.bounds.find(field);
	auto scalar = [&](int64_t value) -> std::shared_ptr<arrow::Scalar>
	{
		if (file.schema->field(field)->type()->id() == arrow::Type::DATE32)
			return std::make_shared<arrow::Date32Scalar>((int32_t) value);
		return std::make_shared<arrow::Int64Scalar>(value);
	};

	if (found == file.bounds.end())
		return {};
	return {scalar(found->second.least), scalar(found->second.greatest)};
}

static const LakeBatch *
file_range(LakeFile *handle, int group, int field)
{
	const File &file = *handle->file;
	LakeError ignored;
	auto find = [&]
	{
		auto bounds =
			(file.metadata != nullptr ? row_group_bounds : stripe_bounds)(file, group, field);

		if (bounds.empty())
			return;
		auto builder = take(arrow::MakeBuilder(bounds[0]->type, arrow::system_memory_pool()));

		check(builder->AppendScalars(bounds));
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
	auto pages = page_properties(*file.store);
	auto properties = column_properties();
	std::vector<int> leaves;

	if (group.stored_bytes > WHOLE_READ_BYTES)
		pages.enable_buffered_stream();
	properties.set_batch_size(group.batch_rows);
	for (int index : group.fields)
	{
		const SchemaField &field = file.manifest.schema_fields[index];

		collect_leaves(field, leaves);
		if (field.field->type()->id() == arrow::Type::STRING &&
			has_small_dictionary(*metadata->ColumnChunk(field.column_index)))
			properties.set_read_dictionary(field.column_index, true);
	}
	group.parquet = take(parquet::arrow::FileReader::Make(
		&file.store->pool, parquet::ParquetFileReader::Open(group.input, pages, file.metadata),
		properties));
	group.batches = take(group.parquet->GetRecordBatchReader({group.number}, leaves));
}

/* ORC's reader takes a dot in a name for a path, and of two namesakes it takes the last. */
static void
start_stripe(LakeGroup &group)
{
	const arrow::Schema &schema = *group.file->schema;
	std::vector<std::string> names;

	for (int index : group.fields)
	{
		const std::string &name = names.emplace_back(schema.field(index)->name());

		group.reads_all_fields |=
			name.find('.') != std::string::npos || schema.GetFieldIndex(name) != index;
	}
	group.orc = take(ORCFileReader::Open(group.input, &group.file->store->pool));
	group.file->store->pool.admit(group.stored_bytes);
	group.batches = take(
		group.orc->GetStripeReader(group.number, group.batch_rows,
								   group.reads_all_fields ? std::nullopt : std::optional(names)));
}

static void
read_batch(LakeGroup &group)
{
	if (group.batches == nullptr)
		(group.file->metadata != nullptr ? start_row_group : start_stripe)(group);

	auto batch = take(group.batches->Next());

	if (batch != nullptr && group.reads_all_fields)
		batch = take(batch->SelectColumns(group.fields));
	if (batch == nullptr ||
		batch->num_rows() > std::min<int64_t>(group.rows_left, LAKE_BATCH_ROWS) ||
		batch->num_columns() != (int) group.fields.size())
		throw Problem(SQLSTATE_BAD_FILE, "the rows do not match the file's metadata");
	check(batch->Validate());
	group.rows_left -= batch->num_rows();
	check(arrow::ExportRecordBatch(*batch, &group.batch.array, &group.batch.schema));
}

static const LakeBatch *
group_next(LakeGroup *group, bool *is_last, LakeError *error)
{
	const File &file = *group->file;
	auto read = [&]
	{ parse_within_limits(*file.store, file.metadata == nullptr, [&] { read_batch(*group); }); };

	group->batch.clear();
	bool was_read = read_guarded(file, error, read);

	*is_last = group->rows_left == 0;
	return was_read ? &group->batch : nullptr;
}

/* Returns how many bytes the fields unpack to. */
static double
locate_chunks(LakeGroup &group, std::vector<Range> &ranges)
{
	const File &file = *group.file;
	auto metadata = file.metadata->RowGroup(group.number);
	std::vector<int> leaves;
	double unpacked = 0;

	for (int index : group.fields)
		collect_leaves(file.manifest.schema_fields[index], leaves);
	for (int leaf : leaves)
	{
		auto chunk = metadata->ColumnChunk(leaf);
		int64_t start = chunk->data_page_offset();
		int64_t length = chunk->total_compressed_size();

		if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0)
			start = std::min(start, chunk->dictionary_page_offset());
		if (start < 0 || length < 0 || length > file.store->files[file.entry].size() - start)
			throw Problem(SQLSTATE_BAD_FILE, "its metadata points outside the file");
		if (file.metadata->schema()->Column(leaf)->max_repetition_level() == 0 &&
			chunk->num_values() > group.rows_left)
			throw Problem(SQLSTATE_BAD_FILE, "the rows do not match the file's metadata");
		ranges.push_back({start, start + length});
		group.stored_bytes += length;
		unpacked += (double) chunk->total_uncompressed_size();
	}
	std::ranges::sort(ranges, {}, &Range::start);
	return unpacked;
}

/* Arrow does not tell where in a stripe a column lies, nor how large it is. */
static double
locate_streams(LakeGroup &group, std::vector<Range> &ranges)
{
	const File &file = *group.file;
	Range stripe = file.stripes[group.number];

	if (stripe.start < 0 || stripe.end < stripe.start ||
		stripe.end > file.store->files[file.entry].size())
		throw Problem(SQLSTATE_BAD_FILE, "its metadata points outside the file");
	if (stripe.end - stripe.start <= SMALL_STRIPE_BYTES &&
		2 * (int) group.fields.size() > file.schema->num_fields())
		ranges.push_back(stripe);
	group.stored_bytes =
		(stripe.end - stripe.start) / file.schema->num_fields() * (int64_t) group.fields.size();
	return (double) group.stored_bytes * USUAL_COMPRESSION;
}

static LakeGroup *
group_open(LakeFile *handle, int number, const int *fields, int count, LakeError *error)
{
	std::unique_ptr<LakeGroup> group;
	const File &file = *handle->file;
	auto open = [&]
	{
		std::vector<Range> ranges;

		group = std::make_unique<LakeGroup>();
		group->file = handle->file;
		group->number = number;
		group->fields.assign(fields, fields + count);
		group->rows_left = file.group_rows[number];

		double bytes = (file.metadata != nullptr ? locate_chunks : locate_streams)(*group, ranges);
		double fitting = BATCH_BYTES * (double) group->rows_left / std::max(bytes, 1.0);

		group->batch_rows = (int64_t) std::clamp<double>(fitting, 1, LAKE_BATCH_ROWS);
		group->input = open_input(file.store, file.entry, file.tail, ranges);
	};

	return guarded(error, "read", file.name, open) ? group.release() : nullptr;
}

void
add_reader_functions(LakeLibrary &library)
{
	library.file_expect = file_expect;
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
