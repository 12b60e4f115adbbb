/*
 * The working folder of a running sandbox, where that is an overlay. It keeps the two sides in
 * step: before a request the sandbox gets what the host has changed, and after one the publisher
 * decides about what the sandbox has.
 */
#pragma once

#include "sandbox/outcome.h"
#include "sandbox/spec.h"

struct workspace;

/* Before the overlay is mounted. It waits until no earlier sandbox uses the layer. */
struct workspace *workspace_new(const struct spec *spec, struct outcome *outcome,
                                struct error *error);
/* The rest accept NULL. The overlay's root, and its fspick context. Both stay the caller's. */
void workspace_attach(struct workspace *workspace, int overlay, int refresher);
void workspace_refresh(struct workspace *workspace, struct outcome *outcome);
/* Without `publish`, all changes are held. */
void workspace_settle(struct workspace *workspace, bool publish, struct outcome *outcome);
void workspace_free(struct workspace *workspace);
