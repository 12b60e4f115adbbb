/* The plan of a sandbox's file system: what appears where. It reads the host and changes nothing.
 */
#pragma once

#include "sandbox/spec.h"

enum view_kind {
    VIEW_SYSTEM,   /* read-only */
    VIEW_READABLE, /* read-only, and may be private to its owner */
    VIEW_WRITABLE, /* writes reach the host */
    VIEW_LINK,     /* a symbolic link; the source is its text */
    VIEW_DEVICE,
    VIEW_PRIVATE, /* a writable folder of the store */
    VIEW_CACHE,
    VIEW_FOLDER, /* the working folder, beneath an overlay */
    VIEW_PROCESSES,
    VIEW_TERMINALS,
    VIEW_MEMORY,
    VIEW_MASK, /* an empty file or folder over a hidden one */
};

struct view_entry {
    enum view_kind kind;
    char *target;
    char *source;
    int tree; /* for rootfs.c: the detached mount, or -1 */
};

struct view {
    struct view_entry *entries; /* each after those that contain it */
    size_t count;
    struct strlist whiteouts; /* hidden paths, relative to the working folder */
};

void view_plan(struct view *view, const struct spec *spec);
/* Whether the way to an entry leads only through folders that are the sandbox's own. */
bool view_is_own_ground(const struct view *view, const struct view_entry *entry);
void view_free(struct view *view);
