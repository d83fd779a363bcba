/* Which files a path stands for. */
#include <fnmatch.h>
#include <sys/stat.h>

#include <algorithm>
#include <set>

#include "lake/arrow/shim.h"

namespace fs = arrow::fs;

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
	return name[0] == '.' || (name[0] == '_' && name.find('=') == std::string::npos) ||
		   name.ends_with("_$folder$");
}

/* Takes a path's names one by one. "**" spans any number of them, and so does the pattern's end. */
struct Match
{
	const std::vector<std::string> &pattern;
	std::set<size_t> places; /* in the pattern, of the parts that may match the next name */

	void reach(size_t place)
	{
		places.insert(place);
		if (place < pattern.size() && pattern[place] == "**")
			reach(place + 1);
	}

	Match after(const std::string &name) const
	{
		Match next = {pattern, {}};

		for (size_t place : places)
		{
			bool spans = place == pattern.size() || pattern[place] == "**";

			if (is_hidden(name) && (spans || pattern[place][0] != name[0]))
				continue;
			if (spans || pattern[place] == name ||
				fnmatch(pattern[place].c_str(), name.c_str(), 0) == 0)
				next.reach(spans ? place : place + 1);
		}
		return next;
	}
};

using Lineage = std::set<std::pair<dev_t, ino_t>>;

/* False for a link back to a folder that is being listed, which would repeat its files. */
static bool
enter(const std::string &folder, Lineage &lineage)
{
	struct stat status;

	return stat(folder.c_str(), &status) != 0 ||
		   lineage.emplace(status.st_dev, status.st_ino).second;
}

/* S3 lists a whole tree in few requests. Elsewhere only the folders that may match are entered. */
static void
collect(const Store &store, const std::string &folder, const Match &start, Lineage lineage,
		std::vector<fs::FileInfo> &files)
{
	size_t depth = components(folder).size();
	fs::FileSelector selector;

	if (store.is_cancelled())
		throw Problem("57014", "the listing was cancelled");
	if (store.is_local() && !enter(folder, lineage))
		return;
	selector.base_dir = folder;
	selector.recursive = store.scheme == "s3://";
	selector.allow_not_found = true;
	for (fs::FileInfo &entry :
		 store.ask([system = store.system, selector] { return system->GetFileInfo(selector); }))
	{
		std::vector<std::string> names = components(entry.path());
		Match match = start;

		for (size_t i = depth; i < names.size(); i++)
			match.places = match.after(names[i]).places;
		if (entry.IsFile() && match.places.contains(match.pattern.size()))
			files.push_back(std::move(entry));
		else if (entry.IsDirectory() && !selector.recursive && !match.places.empty())
			collect(store, entry.path(), match, lineage, files);
	}
}

std::vector<fs::FileInfo>
find_files(const Store &store)
{
	const std::string &path = store.path;
	fs::FileInfo literal =
		store.ask([system = store.system, path] { return system->GetFileInfo(path); });

	if (literal.IsFile())
		return {literal};
	size_t wildcard = literal.IsDirectory() ? std::string::npos : path.find_first_of("*?[");
	size_t base_length = wildcard != std::string::npos ? path.rfind('/', wildcard) : path.size();

	if (base_length == std::string::npos || base_length == 0)
		throw Problem(SQLSTATE_UNDEFINED_FILE,
					  "the first folder or the bucket must be spelled out");
	std::vector<std::string> pattern = components(path.substr(base_length));
	std::vector<fs::FileInfo> files;
	Match start = {pattern, {}};

	start.reach(0);
	collect(store, path.substr(0, base_length), start, {}, files);
	std::ranges::sort(files, fs::FileInfo::ByPath());
	return files;
}
