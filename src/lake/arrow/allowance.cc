/*
 * The parsers of Parquet's metadata and of all of ORC allocate what a file claims, outside Arrow's
 * pool. ORC's also writes to memory that it failed to get, and recurses as deeply as the types
 * nest. Arrow has no setting for any of this, so its libraries' calls of malloc() and operator new
 * are led through a check, which only acts on a thread that is reading a file.
 */
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "lake/arrow/shim.h"

/* Smaller blocks come and go with each row, or are held in a list that is counted. */
static const size_t LEAST_COUNTED = 32 << 10;

/* Smaller blocks may be asked for by a codec, which expects no exception. */
static const size_t LEAST_REFUSED = 1 << 20;

static const ptrdiff_t ORC_STACK_BYTES = 128 << 10;

struct Allowance
{
	size_t bytes;
	const char *stack_base; /* null unless the file is ORC */
	bool is_spent = false;
	bool is_too_deep = false;
};

static thread_local Allowance *current;

/* What runs while the exception unwinds is not checked. */
[[noreturn]] static void
refuse(bool &reason)
{
	reason = true;
	current = nullptr;
	throw std::bad_alloc();
}

static void
charge(Allowance &allowance, size_t size)
{
	if (size > allowance.bytes && size >= LEAST_REFUSED)
		refuse(allowance.is_spent);
	if (size >= LEAST_COUNTED)
		allowance.bytes -= std::min(size, allowance.bytes);
}

using Allocator = void *(*) (size_t);

/* These may be the checks of another engine's library. */
static Allocator next_malloc, next_new;

static void *
checked_malloc(size_t size)
{
	if (current == nullptr || current->stack_base == nullptr)
		return next_malloc(size);
	charge(*current, size);
	void *block = next_malloc(size);

	if (block == nullptr && size >= LEAST_REFUSED)
		throw std::bad_alloc();
	return block;
}

static void *
checked_new(size_t size)
{
	if (Allowance *allowance = current)
	{
		if (allowance->stack_base != nullptr &&
			allowance->stack_base - (const char *) __builtin_frame_address(0) > ORC_STACK_BYTES)
			refuse(allowance->is_too_deep);
		charge(*allowance, size);
	}
	return next_new(size);
}

/* The linker has made the whole pages of one segment read-only. */
static void
overwrite(const dl_phdr_info &library, Allocator *slot, Allocator function)
{
	uintptr_t page_size = sysconf(_SC_PAGESIZE);
	uintptr_t page = (uintptr_t) slot & -page_size;
	bool is_protected = std::any_of(library.dlpi_phdr, library.dlpi_phdr + library.dlpi_phnum,
									[&](const ElfW(Phdr) & segment)
									{
										uintptr_t start = library.dlpi_addr + segment.p_vaddr;

										return segment.p_type == PT_GNU_RELRO &&
											   page >= (start & -page_size) &&
											   page + page_size <= start + segment.p_memsz;
									});

	if (is_protected && mprotect((void *) page, page_size, PROT_READ | PROT_WRITE) != 0)
		return;
	*slot = function;
	if (is_protected)
		mprotect((void *) page, page_size, PROT_READ);
}

static uintptr_t
dynamic_entry(const dl_phdr_info &library, ElfW(Sxword) tag)
{
	for (int i = 0; i < library.dlpi_phnum; i++)
		if (library.dlpi_phdr[i].p_type == PT_DYNAMIC)
			for (auto entry =
					 (const ElfW(Dyn) *) (library.dlpi_addr + library.dlpi_phdr[i].p_vaddr);
				 entry->d_tag != DT_NULL; entry++)
				if (entry->d_tag == tag)
					return entry->d_un.d_val;
	return 0;
}

/* Not every dynamic linker adds the library's address to its entries. */
template <typename T>
static const T *
dynamic_table(const dl_phdr_info &library, ElfW(Sxword) tag)
{
	uintptr_t address = dynamic_entry(library, tag);

	return (const T *) (address < library.dlpi_addr ? library.dlpi_addr + address : address);
}

static void
redirect(const dl_phdr_info &library, const char *symbol, Allocator checked, Allocator &next)
{
	auto symbols = dynamic_table<ElfW(Sym)>(library, DT_SYMTAB);
	auto names = dynamic_table<char>(library, DT_STRTAB);

	for (auto [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), std::pair(DT_RELA, DT_RELASZ)})
	{
		auto relocations = dynamic_table<ElfW(Rela)>(library, table);

		for (size_t i = 0, count = dynamic_entry(library, size) / sizeof(*relocations); i < count;
			 i++)
		{
			size_t number = ELF64_R_SYM(relocations[i].r_info);
			auto slot = (Allocator *) (library.dlpi_addr + relocations[i].r_offset);

			if (number == 0 || strcmp(names + symbols[number].st_name, symbol) != 0)
				continue;
			if (next == nullptr)
				next = *slot;
			if (*slot == next)
				overwrite(library, slot, checked);
		}
	}
}

static int
install_checks(dl_phdr_info *library, size_t, void *)
{
	for (const char *name : {"/libarrow.so", "/libparquet.so", "/liborc.so"})
		if (strstr(library->dlpi_name, name) != nullptr)
		{
			redirect(*library, "malloc", checked_malloc, next_malloc);
			redirect(*library, "_Znwm", checked_new, next_new);
		}
	return 0;
}

/* Arrow wraps the exception in several ways, so the allowance is asked for the cause. */
void
parse_within_limits(const Store &store, bool is_orc, const std::function<void()> &work)
{
	static const int installed [[maybe_unused]] = dl_iterate_phdr(install_checks, nullptr);
	Allowance allowance = {(size_t) std::max<int64_t>(store.pool.room(), 0),
						   is_orc ? (const char *) __builtin_frame_address(0) : nullptr};
	std::exception_ptr failure;

	current = &allowance;
	try
	{
		work();
	}
	catch (...)
	{
		failure = std::current_exception();
	}
	current = nullptr;
	if (allowance.is_spent)
		check(over_limit());
	if (allowance.is_too_deep)
		throw Problem(SQLSTATE_BAD_FILE, "its types are nested too deeply");
	if (failure != nullptr)
		std::rethrow_exception(failure);
}
