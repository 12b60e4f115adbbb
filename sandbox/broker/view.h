/* The mount table of a sandbox that has no mounts: which of the host's folders make up each path.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/strlist.h"

/*
 * A table is a list of rows. A row is a target, a kind, the layers from the top down, and "". Each
 * layer is a mark and a path. The rows are in the order of their targets' lengths.
 */
enum view_kind {
    VIEW_READ = 'r',
    VIEW_WRITE = 'w', /* to its top layer */
    VIEW_EMPTY = 'e', /* a file or a folder that shows only the mounts beneath it */
    VIEW_DEVICE = 'd',
    VIEW_PROCESSES = 'p',
    VIEW_TERMINALS = 't',
};
#define VIEW_OWN "+" /* it holds what cells have written */
#define VIEW_OTHER "-"
#define VIEW_MAX_LAYERS 5

/* In the session's folder. */
#define VIEW_FOLDER "spare/view"
#define VIEW_EMPTY_FOLDER VIEW_FOLDER "/empty"
#define VIEW_LISTINGS VIEW_FOLDER "/listings"
#define VIEW_SOCKETS VIEW_FOLDER "/sockets"
#define VIEW_DRAFT "draft"
/* Beside a listing, a link whose text is the path that it stands for. */
#define VIEW_LISTING_NOTE ".path"

struct view_layer {
    char *source;
    char *real; /* where that is now */
    int root;
    bool is_own;
};

struct view_mount {
    char *target;
    enum view_kind kind;
    struct view_layer layers[VIEW_MAX_LAYERS];
    size_t count;
};

struct view {
    struct view_mount *mounts;
    size_t count;
    struct view_mount way; /* for a folder that exists only since a mount lies beneath it */
    char *session_dir, *state_dir, *listings;
    pid_t init;
};

int view_open(struct view *self, const char *session_dir, struct error *error);
/* A layer that it has had stays the same folder, wherever that has moved. */
int view_load(struct view *self, const struct strlist *table, struct error *error);
const struct view_mount *view_find(const struct view *self, const char *path);
bool view_has_mount_beneath(const struct view *self, const char *path);
/* The path in the sandbox of one on the host, or NULL. The caller frees it. */
char *view_translate(const struct view *self, const char *real, bool *is_own);

/* The path that opens a descriptor anew. */
struct fd_path {
    char text[32];
};
struct fd_path view_path_of(int fd);
/* The caller frees it. It is "" if there is none. */
char *view_read_link(int at, const char *path);
