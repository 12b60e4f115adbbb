/*
 * The layers of a guarded project. Each view of it has a layer of held changes, which lasts from
 * one session to the next. Beneath that one's folder, each of its sandboxes has a layer of its own.
 *
 * Sessions share one view, unless they have a name or the profile `agent`. The view of such an
 * agent has a number, and goes back to the same kernel or notebook.
 */
#pragma once

#include "sandbox/policy/spec.h"
#include "sandbox/policy/state_dir.h"

/* The view that is shared. No --session can have that name. */
#define LAYER_SHARED ".shared"

/* A sandbox's own. */
struct layer {
    char *path;
    int lock;
};

/* `state` is what belongs to the folder `project`. Without a name, it `shares` the view or not. */
int layer_open(struct layer *layer, const char *state, const char *project,
               const struct layer_owner *owner, bool shares, struct error *error);
/* Whether one that was opened for a pool would do for that owner. */
bool layer_fits_pool(const char *state, const char *project, const struct layer_owner *owner,
                     bool shares);
int layer_assign(const struct layer *layer, const struct layer_owner *owner, struct error *error);
/* The layer of its view's held changes. The caller frees it. */
char *layer_find_view(const struct layer *layer);
void layer_close(struct layer *layer);
/* Holds what unused layers have left, and removes those and the views that hold nothing. */
void layer_tidy_all(const char *state, const char *project);

/* The rest are for views. */
/* The folder that has them. Whoever makes, claims or removes one locks that. The caller frees it.
 */
char *layer_find_views(const char *state);
/* Adds the path of each, in the order of their names. */
void layer_list(const char *state, struct strlist *paths);
/* Makes it, unless it is there. */
int layer_make_view(const char *path, struct error *error);
bool layer_is_in_use(const char *path);
/* Whether it was a session's own under format 1, when none were shared. */
bool layer_is_of_first_format(const char *path);
/* The notebook that it was last used for, or "". The caller frees it. */
char *layer_notebook(const char *path);
/* What its sandboxes have hidden in the project, since that depends on their environment. */
void layer_list_hidden(const char *path, struct strlist *hidden);
int layer_note_hidden(const char *path, const char *project, const struct strlist *hidden,
                      struct error *error);
/* A lock to hold for as long as an overlay is mounted on a layer, or -1. */
int layer_claim_mount(const char *path, bool wait);
