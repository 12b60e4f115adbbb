/* The launcher's part of snapshots, forks and pauses: all the files that cells can write. */
#pragma once

#include "sandbox/mounts/mount_plan.h"
#include "sandbox/snapshots/own_folders.h"
#include "sandbox/workspace/workspace.h"

struct snapshot_steps {
    /* Set by the owner. */
    const struct spec *spec;
    struct workspace *workspace;
    struct status_report *status;
    /* Its own. */
    struct own_folders folders;
    struct file_store store;
};

/* Once the sandbox belongs to a session. It borrows from the plan. */
void snapshot_steps_open(struct snapshot_steps *self, const struct mount_plan *plan, int shm);
/* From STEP_SNAPSHOT to STEP_IMPORT. */
void snapshot_steps_take(struct snapshot_steps *self, enum sandbox_step step,
                         const struct step_options *options);
/* Before any code runs: takes in the spec's `imported`. */
int snapshot_steps_import_all(struct snapshot_steps *self, struct error *error);
void snapshot_steps_free(struct snapshot_steps *self);
