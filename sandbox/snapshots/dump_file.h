/* Takes the dump that a worker writes for its forks. To the host it is only bytes. */
#pragma once

#include "common/strlist.h"

#include <stdint.h>

/* In an exported store. */
#define DUMP_FILE "dump"
#define DUMP_FILE_BASE "dump-base"
/* In the folder of versions. It has the copies of the worker's open files, and its FIFO. */
#define DUMP_VERSIONS "0"
#define DUMP_FIFO "fifo"

/* After its `size` bytes. */
bool dump_file_add_hole(int file, uint64_t size);
/*
 * Gives each of the stores a link to one file, which no sandbox can write. They get none if it has
 * more than `room` bytes, the disk is short of space, or the worker stalls. With it they get a link
 * to `base`, if that exists.
 */
void dump_file_receive(int versions, const struct strlist *stores, const char *base, uint64_t room);
/* Links `base` to the larger of the dumps in a store, as worker/preload/dump.h expects. */
void dump_file_keep_base(const char *store, const char *base);
