/*
 * The earlier versions of the files that one session has changed, for an undo: a log of what each
 * path showed before and after, and the contents that were replaced, each named for its stamp.
 * Keeping those costs no copy, since the file that gives way is linked here.
 */
#pragma once

#include "sandbox/layers/lower.h"

#define VERSIONS_MAX_ROOM (2048 * MIB)
#define VERSIONS_DISK_SHARE 4

/* What a path shows. The stamp is FILE_VERSION_ABSENT for nothing, and FILE_VERSION_CONSTANT for a
 * folder. */
struct file_state {
    uint64_t stamp, mode, size, date;
    uint64_t is_real; /* no held change covers it */
};

struct version_record {
    char *path;
    uint64_t mark; /* see step.h */
    struct file_state before, after;
    uint64_t is_append; /* so the earlier contents are the start of the later */
    uint64_t origin;    /* the stamp that an undo has brought back, or 0 */
    size_t order;       /* not stored */
};

struct version_records {
    struct version_record *items;
    size_t count;
};

struct versions;

/* `folder` lasts for the session that began at `since`. The rest accept NULL, and keep nothing. */
struct versions *versions_new(const char *folder, uint64_t room, uint64_t since);
void versions_free(struct versions *self);
const char *versions_folder(const struct versions *self);

struct file_state versions_find_state(struct lower lower, const char *path);
/* Before a path is changed. The result is valid until the next call, and NULL if none are kept. */
struct version_record *versions_begin(struct versions *self, struct lower lower, const char *path);
/* Before a folder is removed or covered: the same for all that is in it. */
void versions_begin_within(struct versions *self, struct lower lower, const char *path);
/* Before that file or link is replaced or removed. This gives it another stamp. */
void versions_keep(struct versions *self, int root, const char *path);
/* After the changes. The bases of `origins` are those of the records. Returns if there were any. */
bool versions_commit(struct versions *self, struct lower lower, uint64_t mark,
                     const struct change_index *origins);
/* By how much the session's files have grown since the last call. */
int64_t versions_take_growth(struct versions *self);

/* By path, and each path's in the order of time. Returns the first mark that is wholly there. */
uint64_t versions_load(const struct versions *self, bool with_uploads,
                       struct version_records *records);
/* Among those, the first of that path, or NULL. */
const struct version_record *versions_find_first(const struct version_records *records,
                                                 const char *path);
void versions_free_records(struct version_records *self);
/* Where those contents are, if they still are. The caller frees it. */
char *versions_find_contents(const struct versions *self, uint64_t stamp);
