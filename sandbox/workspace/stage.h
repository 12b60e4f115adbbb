/*
 * A layer that the trusted side fills with the versions that files are to have. They pass from
 * there as a cell's changes would: published, or held.
 */
#pragma once

#include "sandbox/workspace/publisher.h"

struct stage {
    char *path;
    int upper;
};

#define AUTO_STAGE CLEANUP(stage_close) struct stage

/* An empty one, beside the earlier versions. */
struct stage stage_open(const struct versions *versions);
/* Makes the folders on the way, as transfer_open_parent opens them. ENOTDIR: one of them goes. */
int stage_open_parent(const struct stage *self, const char *path, const char **name);
/* `conflicts` are paths, or NULL. With `pins`, a file is held even if the real one is the same. */
void stage_flush(const struct stage *self, const struct publisher *publisher,
                 const struct change_index *conflicts, bool pins);
void stage_close(struct stage *self);
