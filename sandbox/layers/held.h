/*
 * The changes that are held for one view of a project. They are a layer that lies beneath each of
 * that view's sandboxes, and that only the trusted side writes. Each change here is recorded in
 * `versions`. Failures return -1 with errno set.
 */
#pragma once

#include "sandbox/layers/scan.h"
#include "sandbox/layers/versions.h"

/* A file from this size on is held as a further name of the sandbox's own, and not as a copy. */
#define HELD_LINK_SIZE (256 * MIB)

struct held {
    /* The caller's, as are the first members of the scan. */
    struct scan scan;
    struct versions *versions; /* or NULL */
    bool is_scratch;           /* nobody reviews them, so the real folder's changes win */
    bool is_fork;              /* but not in a fork, where those may be its parent's */
    /* Its own. */
    bool is_touched;
};

/* Drops the changes that the real folder has overtaken. On failure there is nothing to close. */
int held_open(struct held *held, struct error *error);
/* The held changes on top of the real folder. It borrows. */
struct lower held_lower(const struct held *held);
/* Brings the scan up to date with what the functions below have done. */
void held_update(struct held *held);
int held_close(struct held *held, struct error *error);

/* Removes what is held at and beneath `path`, so that the real folder shows there. */
void held_remove(struct held *held, const char *path);
/* These make the folders on the way, with the modes that those have beneath `model`. */
int held_add_deletion(struct held *held, int model, const char *path);
/* In place of anything else that is held there, it hides all of the real folder's entries. */
int held_add_folder(struct held *held, int model, const char *path);
/* What `model` has at the change's path. A file is a copy of `source`, or else a hard link. */
int held_add(struct held *held, int model, const struct change *change,
             const struct source *source);
