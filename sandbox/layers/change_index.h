/* What is known of each path that a sandbox has changed, and the file in which that is kept. */
#pragma once

#include "common/error.h"
#include "common/os/file_version.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The mark of changes that nothing takes back. */
#define CHANGE_NO_UNDO UINT64_MAX
/* Added to the mark of those that no cell has made. A rollback takes them back, and no undo. */
#define CHANGE_UPLOAD (UINT64_C(1) << 62)

/* The numbers of both are stored. */
enum change_kind { CHANGE_FILE, CHANGE_LINK, CHANGE_SPECIAL, CHANGE_FOLDER, CHANGE_DELETION };
enum change_state {
    CHANGE_FRESH,   /* nothing has been decided about it yet */
    CHANGE_SETTLED, /* it is no change: what lies beneath got it, or does not have to */
    CHANGE_HELD,
    CHANGE_CONFLICT, /* held, and the user has been told that the real one has changed too */
};

enum change_flag {
    CHANGE_FINISHED = 1, /* no death or limit has cut it short */
    CHANGE_REMADE = 2,   /* a folder that was deleted and made again */
    CHANGE_LINKED = 4,   /* it is held as a hard link; the digest is its size plus its date */
};

/* "Upper" is the version in a layer, and "lower" the one in what lies beneath that. */
struct change {
    char *path;
    uint64_t kind, state;
    uint64_t upper;
    uint64_t base;  /* the lower stamp that the change was made against */
    uint64_t since; /* the date after which a change to the lower one is a conflict */
    uint64_t flags;
    uint64_t digest; /* of the SQLite database that it was made against, or 0 */
    /* Not stored. */
    uint64_t size, date; /* of the upper one's contents */
    uint64_t lower, lower_date;
    mode_t upper_mode, lower_mode;
    bool shared;  /* the upper file has further names */
    bool foreign; /* the lower one has an owner or group that a sandbox has no name for */
    bool opaque;  /* a folder that hides all of the lower one's entries */
    bool implied; /* a deletion that has no whiteout */
    bool ignored; /* a cache, which is never held */
    bool is_log;  /* the -wal, -shm or -journal of an SQLite database, which goes with that */
};

/* All zeroes is an empty one. */
struct change_index {
    struct change *items; /* once sorted, each folder is followed by all that is in it */
    size_t count;
};

#define AUTO_CHANGE_INDEX CLEANUP(change_index_free) struct change_index

/* A missing or damaged file is an empty change index, which errs on the side of holding. */
int change_index_load(struct change_index *self, const char *path, struct error *error);
int change_index_save(const struct change_index *self, const char *path, struct error *error);
/* Takes over the path. The result is valid until the next call. */
struct change *change_index_add(struct change_index *self, struct change change);
void change_index_sort(struct change_index *self);
struct change *change_index_find(const struct change_index *self, const char *path);
/* For a change index that is only a set of paths: adds a copy. */
struct change *change_index_add_path(struct change_index *self, const char *path);
/* The order in which each folder is followed by all that is in it. */
int change_index_compare_paths(const char *one, const char *other);
/* Whether the user has to know of it. A new folder counts only if nothing in it does. */
bool change_index_is_pending(const struct change_index *self, const struct change *change);
void change_index_free(struct change_index *self);
