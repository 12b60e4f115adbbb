/* What lies beneath a layer: the real folder, and perhaps held changes on top of that. */
#pragma once

#include "common/strlist.h"
#include "sandbox/layers/transfer.h"

/* The descriptors of one folder in each, or -1. Held changes have no opaque folders. */
struct lower {
    int held, real;
};

struct lower_entry {
    uint64_t stamp; /* see transfer_stat */
    struct stat status;
    int root;     /* the descriptor of the `struct lower` that it is found from, or -1 */
    bool is_held; /* held changes decide about it, if only by a deletion */
};

#define LOWER_NONE ((struct lower){-1, -1})
#define AUTO_LOWER CLEANUP(lower_close) struct lower

/* Paths are as in transfer.h, and "" is the folder itself. */
struct lower lower_open_folder(struct lower lower, const char *path);
void lower_close(struct lower *lower);
struct lower_entry lower_find(struct lower lower, const char *path);
struct source lower_open_source(struct lower lower, const char *path);
/* Adds the names in that folder. */
void lower_list(struct lower folder, struct strlist *names);
