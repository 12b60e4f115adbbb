/* The plan of a sandbox's file system: what appears where. It only reads the host. */
#pragma once

#include "sandbox/spec.h"

enum view_kind {
    VIEW_SYSTEM,   /* read-only */
    VIEW_READABLE, /* read-only, and may be private to its owner */
    VIEW_WRITABLE, /* writes reach the host */
    VIEW_LINK,     /* a symbolic link; the source is its text */
    VIEW_DEVICE,
    VIEW_PRIVATE,  /* a writable folder of the store */
    VIEW_BORROWED, /* beneath an overlay that is thrown away */
    VIEW_TEXT,     /* a read-only file; the source is its contents */
    VIEW_FOLDER,   /* the working folder, beneath an overlay */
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

struct view {
    struct view_entry *entries; /* each after those that contain it */
    size_t count;
    struct strlist whiteouts; /* hidden paths, relative to the working folder */
    struct strlist pins;      /* targets; see pins.h. The list only grows. */
    uint64_t stamp;           /* of the secrets, and the folders in which they were looked for */
};

/* Both add the secrets that they find to what the spec hides. */
void view_plan(struct view *view, struct spec *spec);
/* Plans for secrets that have appeared since. Returns whether any has to be hidden anew. */
bool view_follow_secrets(struct view *view, struct spec *spec);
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
