/*
 * Files between a layer and the real folder. Paths are relative to a folder's descriptor, and no
 * link in them is followed on either side. Failures return -1 with errno set.
 */
#pragma once

#include "sandbox/layers/change_index.h"
#include "sandbox/layers/sqlite.h"

/* The attribute of a folder that hides the lower ones. */
#define TRANSFER_OPAQUE "user.overlay.opaque"

/* Opens the folder that holds `path`, and points `name` at the last component. */
int transfer_open_parent(int root, const char *path, const char **name);
/* Only a regular file, and without waiting. */
int transfer_open(int root, const char *path, int flags);
/* The same for reading, with its logs if it is an SQLite database. */
struct source transfer_open_source(int root, const char *path);
int transfer_open_folder(int root, const char *path, int flags);
/*
 * Returns its stamp. A commit to a write-ahead log counts as a change to its database, also in the
 * st_ctim. Where there is nothing, the status is all zeroes.
 */
uint64_t transfer_stat(int root, const char *path, struct stat *status);
bool transfer_is_whiteout(const struct stat *status);
int transfer_make_whiteout(int parent, const char *name);
/* Gives the text of a link, or fails and gives "". */
int transfer_read_link(int root, const char *path, char *text, size_t room);
/* Whether any process has the file open. Where Linux does not tell, it counts as closed. */
bool transfer_is_open(int root, const char *path);
/* Whether a process has it open for writing, or has locked it as SQLite does. */
bool transfer_is_being_written(int root, const char *path);
/* Whether an ordinary user's overlay cannot copy the file up: it has another owner or group. */
bool transfer_is_foreign(const struct stat *status);
bool transfer_is_same(int one, int other);
/* Makes the contents of `to` those of `from`. Holes stay holes. */
int transfer_copy(int from, int to);
/* The same with its date, and a database as of its last commit. EAGAIN: that is being written. */
int transfer_fill(const struct source *source, int to);

/* Makes the real folders that are missing on the way to `path`, with the upper ones' modes. */
int transfer_make_way(int upper, int real, const char *path);
/*
 * These put the upper version in the place of the lower one at a stroke, and set the lower stamp.
 * They fail with ESTALE if the lower one is no longer what the change says.
 */
int transfer_place_file(int real, struct change *change, const struct source *source, mode_t mode,
                        bool durable);
/* The very same inode, so never in the real folder. */
int transfer_place_hard_link(int layer, struct change *change, int from_root);
/* In place: it adds what `file` has beyond the lower one's end. */
int transfer_append(int real, struct change *change, int file);
int transfer_place_link(int real, struct change *change, const char *text);
int transfer_place_folder(int real, struct change *change);
/* Removes what a process left in the real folder if it was killed while placing this change. */
void transfer_drop_draft(int real, const struct change *change);
