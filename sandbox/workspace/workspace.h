/*
 * The project of a running sandbox, where that is an overlay. From the top, its layers are the
 * sandbox's own, the held changes and the real folder. Before a request the sandbox gets what
 * others have changed, and after one its own changes are published or held.
 */
#pragma once

#include "sandbox/control/step.h"
#include "sandbox/snapshots/file_store.h"
#include "sandbox/workspace/overlay.h"
#include "sandbox/workspace/publisher.h"

struct workspace;

/* What the sandbox's file system needs of the layers. Paths count from the project. */
struct workspace_plan {
    const struct strlist *masked; /* those that have a whiteout or a stand-in between the layers */
    const struct strlist *overlays; /* the folders that have an overlay of their own */
};

/* Before the overlay is mounted. It waits until no earlier sandbox uses the layer. */
struct workspace *workspace_new(const struct spec *spec, const struct workspace_plan *plan,
                                struct status_report *status, struct error *error);
/* The rest accept NULL. The descriptors stay the caller's. */
void workspace_attach(struct workspace *self, struct overlay overlay);
/* Tells of all that is held. */
void workspace_announce(struct workspace *self);
/* What follows is recorded under `mark`, unless that is 0. */
void workspace_refresh(struct workspace *self, uint64_t mark);
/* With `take_back`, the changes from that mark on are undone at once. */
void workspace_flush(struct workspace *self, enum publishing publishing, uint64_t take_back);
/* The same, once no process is left. */
void workspace_finish(struct workspace *self, enum publishing publishing);
/* For STEP_TAKE_BACK, STEP_MAKE_AGAIN and STEP_ROLL_BACK. */
void workspace_reverse(struct workspace *self, enum sandbox_step step,
                       const struct step_options *options);
/* See project_export.h. */
int workspace_export(struct workspace *self, struct file_store *store, struct error *error);
int workspace_import(struct workspace *self, const struct file_store *source, uint64_t mark,
                     struct error *error);
void workspace_free(struct workspace *self);
