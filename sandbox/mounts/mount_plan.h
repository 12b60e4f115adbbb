/* The plan of a sandbox's file system: what appears where. */
#pragma once

#include "sandbox/policy/spec.h"

#include <sys/stat.h>

enum mount_kind {
    MOUNT_SYSTEM,   /* read-only */
    MOUNT_READABLE, /* read-only, and may be private to its owner */
    MOUNT_WRITABLE, /* writes reach the host */
    MOUNT_LINK,     /* a symbolic link; the source is its text */
    MOUNT_DEVICE,
    MOUNT_PRIVATE,  /* a writable folder of the store */
    MOUNT_BORROWED, /* beneath an overlay that is thrown away */
    MOUNT_TEXT,     /* a read-only file; the source is its contents */
    MOUNT_FOLDER,   /* the project or a folder of it, beneath an overlay */
    MOUNT_WAY,      /* an empty, read-only folder on the way to the project */
    MOUNT_PROCESSES,
    MOUNT_TERMINALS,
    MOUNT_MEMORY,
    MOUNT_MASK,  /* an empty file or folder over a hidden one */
    MOUNT_FRAME, /* a mask that other entries lie in */
};

struct mount_entry {
    enum mount_kind kind;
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

struct mount_plan {
    struct mount_entry *entries; /* each after those that contain it */
    size_t count;
    /* These paths count from the project. */
    struct strlist whiteouts; /* hidden */
    struct strlist caseless;  /* those of them, and their folders, that other cases lead to */
    struct strlist overlays;  /* folders that have an overlay of their own */
    bool lacks_top;           /* see mounts/submounts.h */
    struct stand_in *stand_ins;
    size_t stand_in_count;
    struct strlist pins; /* targets; see pinned_paths.h. The list only grows. */
    struct secret_index *index;
    struct strlist stamped; /* the hidden files and the repositories' own, which may be replaced */
    uint64_t stamp;
};

/* Unless there is one at that target already. */
void mount_plan_add(struct mount_plan *plan, enum mount_kind kind, const char *target,
                    const char *source);
/* The innermost entry that is or contains `path`, or NULL. */
const struct mount_entry *mount_plan_find_cover(const struct mount_plan *plan, const char *path);
bool mount_plan_is_read_only(const struct mount_entry *self);
/* The innermost entry that holds `target` and is not at it, or NULL. */
const struct mount_entry *mount_plan_find_holder(const struct mount_plan *plan, const char *target);
/* Where the host's real `path` appears beneath `entry`, or NULL. The caller frees it. */
char *mount_plan_find_target(const struct mount_entry *self, const char *path);
/* Whether further entries lie within `entry`, which is one of the mount plan's. */
bool mount_plan_holds_others(const struct mount_plan *plan, const struct mount_entry *entry);
bool mount_plan_is_mask(const struct mount_entry *self);
bool mount_plan_has_writable(const struct mount_plan *plan);
/* Whether the way to an entry leads only through folders that are the sandbox's own. */
bool mount_plan_is_own_ground(const struct mount_plan *plan, const struct mount_entry *entry);
void mount_plan_free(struct mount_plan *plan);
