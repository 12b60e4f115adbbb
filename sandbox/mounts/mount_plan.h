/* The plan of a sandbox's file system: what appears where. It only reads the host. */
#pragma once

#include "sandbox/policy/spec.h"

#include <sys/stat.h>

enum view_kind {
    VIEW_SYSTEM,   /* read-only */
    VIEW_READABLE, /* read-only, and may be private to its owner */
    VIEW_WRITABLE, /* writes reach the host */
    VIEW_LINK,     /* a symbolic link; the source is its text */
    VIEW_DEVICE,
    VIEW_PRIVATE,  /* a writable folder of the store */
    VIEW_BORROWED, /* beneath an overlay that is thrown away */
    VIEW_TEXT,     /* a read-only file; the source is its contents */
    VIEW_FOLDER,   /* the project or a folder of it, beneath an overlay */
    VIEW_WAY,      /* an empty, read-only folder on the way to the project */
    VIEW_PROCESSES,
    VIEW_TERMINALS,
    VIEW_MEMORY,
    VIEW_MASK,  /* an empty file or folder over a hidden one */
    VIEW_FRAME, /* a mask that other entries lie in */
};

struct view_entry {
    enum view_kind kind;
    char *target;
    char *source;
    int tree; /* for rootfs.c: the detached mount, or -1 */
};

/* What cells get in place of a file of the project. */
struct stand_in {
    char *path;
    struct buffer contents;
    struct stat status; /* of the real one; all zeroes if that is gone */
};

struct view {
    struct view_entry *entries; /* each after those that contain it */
    size_t count;
    /* These paths count from the project. */
    struct strlist whiteouts; /* hidden */
    struct strlist caseless;  /* those of them, and their folders, that other cases lead to */
    struct strlist overlays;  /* folders that have an overlay of their own */
    bool lacks_top;           /* see mounts/submounts.h */
    struct stand_in *stand_ins;
    size_t stand_in_count;
    struct strlist pins; /* targets; see pins.h. The list only grows. */
    struct secret_index *index;
    struct strlist stamped; /* the hidden files and the repositories' own, which may be replaced */
    uint64_t stamp;
};

/* It adds the secrets that it finds to what the spec hides. */
int view_plan(struct view *view, struct spec *spec, struct error *error);
/* Unless there is one at that target already. */
void view_add(struct view *view, enum view_kind kind, const char *target, const char *source);
/* The innermost entry that is or contains `path`, or NULL. */
const struct view_entry *view_find_cover(const struct view *view, const char *path);
bool view_is_read_only(const struct view_entry *entry);
/* The innermost entry that holds `target` and is not at it, or NULL. */
const struct view_entry *view_find_holder(const struct view *view, const char *target);
/* Where the host's real `path` appears beneath `entry`, or NULL. The caller frees it. */
char *view_find_target(const struct view_entry *entry, const char *path);
/* Whether further entries lie within `entry`, which is one of the view's. */
bool view_holds_others(const struct view *view, const struct view_entry *entry);
bool view_is_mask(const struct view_entry *entry);
bool view_has_writable(const struct view *view);
/* Whether the way to an entry leads only through folders that are the sandbox's own. */
bool view_is_own_ground(const struct view *view, const struct view_entry *entry);
void view_free(struct view *view);
