/*
 * The layers of a guarded folder, in which changes are held from one session to the next. Two
 * overlays cannot share one, so sessions that run side by side each have their own. One that was
 * not named with --session has a number, and goes back to the same kernel or notebook.
 */
#pragma once

#include "common/error.h"
#include "common/strlist.h"

/* A layer's entries. */
#define LAYER_UPPER "upper"
#define LAYER_WORK "work"
/* Locked by the sandbox that uses the layer, and dated with its last survey. */
#define LAYER_MOUNTED "mounted"

struct layer_owner {
    const char *session; /* each may be NULL */
    const char *kernel;  /* what stays the same across a restart */
    const char *notebook;
    bool is_pool; /* it gets a new one, for whoever comes */
};

struct layer {
    char *path;
    int lock;
};

/* `lasting` is the state that belongs to the working folder `folder`. */
int layer_open(struct layer *layer, const char *lasting, const char *folder,
               const struct layer_owner *owner, struct error *error);
/* Whether layer_open would not find one for that owner. */
bool layer_would_be_new(const char *lasting, const char *folder, const struct layer_owner *owner);
int layer_assign(const struct layer *layer, const struct layer_owner *owner, struct error *error);
void layer_close(struct layer *layer);
/* Removes from each unused layer what is no change, and the layers that this leaves empty. */
void layer_tidy_all(const char *lasting, const char *folder);

/* Adds the path of each layer, in the order of their names. */
void layer_list(const char *lasting, struct strlist *paths);
/* The notebook that it was last used for, or "". The caller frees it. */
char *layer_notebook(const char *path);
/* What its sandboxes have hidden in the working folder, since that depends on their environment. */
void layer_list_hidden(const char *path, struct strlist *hidden);
int layer_note_hidden(const char *path, const char *folder, const struct strlist *hidden,
                      struct error *error);
/* A lock to hold for as long as an overlay is mounted on it, or -1. */
int layer_claim_mount(const char *path, bool wait);
