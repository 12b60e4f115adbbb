/*
 * What Redoubt keeps for a project: held changes, the record of what was published, and the
 * sandboxes' home. It is found by the project's path. This gathers what is kept under another:
 * since the project has been moved, or since a folder in it was once a project by itself.
 */
#pragma once

#include "sandbox/policy/spec.h"

/* Brings the state of a project that has been moved here. Only a sandbox makes a new one. */
void project_state_follow_move(const char *state, const char *project, bool is_for_sandbox);
/* Before a sandbox that starts in `folder` opens a view that is shared or has a name. */
void project_state_gather(const char *state, const char *project, const char *folder,
                          const struct layer_owner *owner);
/* Adds the path of the project, and of each folder above it or of its own that has one, and then
 * its state. */
void project_state_list(const char *state, const char *project, struct strlist *pairs);
