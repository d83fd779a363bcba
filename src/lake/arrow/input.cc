/*
 * The bytes of a file. A remote one is fetched in pieces, ahead of its reader: the first piece of
 * each wanted range at once, and each later one when the reader enters the piece before it.
 */
#include <algorithm>
#include <cstring>
#include <utility>

#include <arrow/buffer.h>
#include <arrow/util/key_value_metadata.h>

#include "lake/arrow/shim.h"

static const int64_t PIECE_SIZE = 2 << 20;
static const int64_t LEAST_TAIL = 16 << 10;
static const int64_t GREATEST_TAIL = 256 << 10;
static const size_t CONCURRENT_REQUESTS = 6;

/* ORC's reader does not tell its ranges, but takes a long stream in reads of this size. */
static const int64_t STREAMING_READ = 128 << 10;

/* A request that has not begun is dropped when nobody holds its piece any more. */
struct Piece
{
	std::shared_ptr<Store> store;
	Range range;
	std::shared_ptr<arrow::Buffer> bytes;
	std::shared_future<void> done;

	Piece(std::shared_ptr<Store> owner, Range wanted)
		: store(std::move(owner)), range(wanted),
		  bytes(take(arrow::AllocateBuffer(range.end - range.start, &store->pool)))
	{
		store->bytes_read += bytes->size();
	}
};

static Problem
changed()
{
	return Problem(SQLSTATE_IO_ERROR, "the file changed during the query");
}

void
require_unchanged(const Store &store, int entry)
{
	const arrow::fs::FileInfo &listed = store.files[entry];
	arrow::fs::FileInfo now = take(store.system->GetFileInfo(listed.path()));

	if (now.size() != listed.size() || now.mtime() != listed.mtime())
		throw changed();
}

/* An object's time is only in seconds. */
static void
require_same_tag(Store &store, int entry)
{
	auto object = take(store.system->OpenInputFile(store.files[entry].path()));
	auto metadata = take(object->ReadMetadata());
	std::string tag = metadata != nullptr ? metadata->Get("ETag").ValueOr("") : "";
	std::lock_guard lock(store.mutex);

	if (take(object->GetSize()) != store.files[entry].size() ||
		store.tags.emplace(entry, tag).first->second != tag)
		throw changed();
}

static void
fill(Store &store, int entry, const std::vector<std::weak_ptr<Piece>> &pieces)
{
	auto file = take(store.system->OpenInputFile(store.files[entry]));
	std::atomic<size_t> next = 0;
	auto work = [&]
	{
		for (size_t i; (i = next++) < pieces.size();)
			if (auto piece = pieces[i].lock();
				piece && take(file->ReadAt(piece->range.start, piece->bytes->size(),
										   piece->bytes->mutable_data())) != piece->bytes->size())
				throw changed();
	};
	std::vector<std::future<void>> helpers;

	for (size_t i = 1; i < std::min(pieces.size(), CONCURRENT_REQUESTS); i++)
		helpers.push_back(std::async(std::launch::async, work));
	work();
	for (std::future<void> &helper : helpers)
		helper.get();
}

/* The first request for a file is preceded by the check, and every later one is followed by it. */
static void
fetch(Store &store, int entry, const std::vector<std::weak_ptr<Piece>> &pieces)
{
	if (store.scheme != "s3://")
	{
		fill(store, entry, pieces);
		return require_unchanged(store, entry);
	}
	bool is_first = (std::lock_guard(store.mutex), !store.tags.contains(entry));

	if (is_first)
		require_same_tag(store, entry);
	fill(store, entry, pieces);
	if (!is_first)
		require_same_tag(store, entry);
}

static void
request(int entry, const std::vector<std::shared_ptr<Piece>> &pieces)
{
	std::vector<std::weak_ptr<Piece>> claims(pieces.begin(), pieces.end());
	auto done = start_in_background([store = pieces[0]->store, entry, claims]
									{ fetch(*store, entry, claims); });

	for (const auto &piece : pieces)
		piece->done = done;
}

std::shared_ptr<Piece>
request_tail(const std::shared_ptr<Store> &store, int entry)
{
	int64_t size = store->files[entry].size();
	int64_t length = std::min(size, std::clamp(size / 256, LEAST_TAIL, GREATEST_TAIL));
	auto tail = std::make_shared<Piece>(store, Range{size - length, size});

	request(entry, {tail});
	return tail;
}

/* The readers ask only for ranges. */
class Input : public arrow::io::RandomAccessFile
{
  public:
	Input(std::shared_ptr<Store> owner, int number)
		: store(std::move(owner)), entry(number), size(store->files[entry].size())
	{
	}

	arrow::Result<int64_t> ReadAt(int64_t position, int64_t count, void *out) override
	{
		return read(within_file(position, count), (uint8_t *) out);
	}

	arrow::Result<std::shared_ptr<arrow::Buffer>> ReadAt(int64_t position, int64_t count) override
	{
		Range range = within_file(position, count);
		auto buffer = take(arrow::AllocateResizableBuffer(range.end - range.start, &store->pool));

		check(buffer->Resize(read(range, buffer->mutable_data())));
		return buffer;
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

  protected:
	std::shared_ptr<Store> store;
	int entry;
	int64_t size;

	virtual int64_t read(Range range, uint8_t *out) = 0;

	Range within_file(int64_t position, int64_t count) const
	{
		if (position < 0 || position > size || count < 0)
			throw Problem(SQLSTATE_BAD_FILE, "its metadata points outside the file");
		return {position, position + std::min(count, size - position)};
	}

  private:
	static arrow::Status no_position()
	{
		return arrow::Status::NotImplemented("the file has no position");
	}
};

/* It takes a descriptor only when it is read. */
class LocalInput : public Input
{
  public:
	using Input::Input;

  private:
	std::shared_ptr<arrow::io::RandomAccessFile> file;

	int64_t read(Range range, uint8_t *out) override
	{
		if (file == nullptr)
			file = take(store->system->OpenInputFile(store->files[entry]));
		store->bytes_read += range.end - range.start;
		return take(file->ReadAt(range.start, range.end - range.start, out));
	}
};

class RemoteInput : public Input
{
  public:
	RemoteInput(std::shared_ptr<Store> owner, int number, const std::shared_ptr<Piece> &tail,
				const std::vector<Range> &wanted)
		: Input(std::move(owner), number)
	{
		std::vector<std::shared_ptr<Piece>> first;

		held[tail->range.start] = {tail, INT64_MAX, true, 0};
		for (Range range : wanted)
		{
			range = within_file(range.start, range.end - range.start);
			if (!runs.empty() && runs.back().end == range.start &&
				range.end - runs.back().start <= PIECE_SIZE)
				runs.back().end = range.end;
			else
				runs.push_back(range);
		}
		for (const Range &run : runs)
			if (auto piece = hold_ahead(run.start, 0))
				first.push_back(piece);
		if (!first.empty())
			request(entry, first);
	}

  private:
	struct Holding
	{
		std::shared_ptr<Piece> piece;
		int64_t unread;
		bool is_last;     /* its reader does not go on, or the next piece has been requested */
		int64_t streamed; /* the bytes of the pieces that led to it */
	};

	std::vector<Range> runs;
	std::map<int64_t, Holding> held; /* by their starts; they do not overlap */

	Holding *holding_at(int64_t position)
	{
		auto after = held.upper_bound(position);
		Holding *before = after != held.begin() ? &std::prev(after)->second : nullptr;

		return before != nullptr && position < before->piece->range.end ? before : nullptr;
	}

	const Range *run_at(int64_t position) const
	{
		auto run = std::ranges::upper_bound(runs, position, {}, &Range::end);

		return run != runs.end() && run->start <= position ? &*run : nullptr;
	}

	/* `length` counts only outside the wanted ranges. */
	std::shared_ptr<Piece> hold(int64_t start, int64_t length, int64_t streamed)
	{
		const Range *run = run_at(start);
		auto after = held.upper_bound(start);
		int64_t end =
			std::min(run != nullptr ? std::min(run->end, start + PIECE_SIZE) : start + length,
					 after != held.end() ? after->first : size);
		bool is_last = run != nullptr ? end == run->end : length < STREAMING_READ;
		auto piece = std::make_shared<Piece>(store, Range{start, end});

		held[start] = {piece, end - start, is_last, streamed};
		return piece;
	}

	/* A stream of unknown length is overshot by about as much as it has. */
	std::shared_ptr<Piece> hold_ahead(int64_t start, int64_t streamed)
	{
		if (start == size || holding_at(start) != nullptr ||
			!store->pool.has_ample_room(PIECE_SIZE))
			return nullptr;
		return hold(start, std::clamp(streamed / 2, STREAMING_READ, PIECE_SIZE), streamed);
	}

	int64_t read(Range range, uint8_t *out) override
	{
		for (int64_t position = range.start; position < range.end;)
		{
			if (holding_at(position) == nullptr)
				request(entry, {hold(position, range.end - position, 0)});
			Holding &holding = *holding_at(position);
			std::shared_ptr<Piece> piece = holding.piece;
			int64_t count = std::min(range.end, piece->range.end) - position;

			if (!std::exchange(holding.is_last, true))
				if (auto next =
						hold_ahead(piece->range.end, holding.streamed + piece->bytes->size()))
					request(entry, {next});
			store->await(piece->done);
			memcpy(out + (position - range.start),
				   piece->bytes->data() + (position - piece->range.start), count);
			if ((holding.unread -= count) <= 0)
				held.erase(piece->range.start);
			position += count;
		}
		return range.end - range.start;
	}
};

std::shared_ptr<arrow::io::RandomAccessFile>
open_input(const std::shared_ptr<Store> &store, int entry, const std::shared_ptr<Piece> &tail,
		   const std::vector<Range> &wanted)
{
	if (store->is_local())
		return std::make_shared<LocalInput>(store, entry);
	return std::make_shared<RemoteInput>(store, entry, tail, wanted);
}
