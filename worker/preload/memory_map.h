/* The areas of the process's memory, as /proc lists them. */
#pragma once

#include "worker/preload/preload.h"

#include <limits.h>

struct area {
    uint64_t start, end, offset, inode;
    int protection;
    bool is_shared;
    /* Only in the long listing. */
    uint64_t own_size; /* of the pages that come from no file */
    bool is_wiped;     /* a fork finds it empty */
    bool is_unreserved;
    char path[PATH_MAX];
};

#define MEMORY_MAP_SHORT "/proc/self/maps"
#define MEMORY_MAP_LONG "/proc/self/smaps"

/* Calls `visit` for each, in order, until that returns other than 0. Returns that or -errno. */
int memory_map_visit(const char *listing, int (*visit)(const struct area *area, void *context),
                     void *context);
