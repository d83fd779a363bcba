#include "postgres.h"

#include "commands/tablespace.h"
#include "executor/instrument.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "bridge/spill_device.h"

#define LARGEST_TRANSFER ((size_t) 1 << 28)

static int
open_file(void)
{
	PrepareTempTablespaces();
	return OpenTemporaryFile(false);
}

/* For EXPLAIN's BUFFERS and pg_stat_statements. Adjacent ranges add up to the blocks of a file. */
static int64
blocks_begun_in(uint64_t offset, size_t size)
{
	return (int64) ((offset + size + BLCKSZ - 1) / BLCKSZ - (offset + BLCKSZ - 1) / BLCKSZ);
}

static void
write_file(int file, const char *bytes, size_t size, uint64_t offset)
{
	pgBufferUsage.temp_blks_written += blocks_begun_in(offset, size);
	for (size_t done = 0; done < size;)
	{
		ssize_t written =
			FileWrite(file, (char *) bytes + done, (int) Min(size - done, LARGEST_TRANSFER),
					  (off_t) (offset + done), WAIT_EVENT_BUFFILE_WRITE);

		if (written <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not write to file \"%s\": %m", FilePathName(file)));
		done += written;
	}
}

static void
read_file(int file, char *bytes, size_t size, uint64_t offset)
{
	pgBufferUsage.temp_blks_read += blocks_begun_in(offset, size);
	for (size_t done = 0; done < size;)
	{
		ssize_t got = FileRead(file, bytes + done, (int) Min(size - done, LARGEST_TRANSFER),
							   (off_t) (offset + done), WAIT_EVENT_BUFFILE_READ);

		if (got <= 0)
			ereport(ERROR, errcode_for_file_access(),
					errmsg("could not read from file \"%s\": %m", FilePathName(file)));
		done += got;
	}
}

const SpillDevice temporary_files = {open_file, write_file, read_file, FileClose};
