/*
 * The replay overlay: a throw-away overlay on each folder that holds a session's files, so that
 * code run beneath it leaves them as they were. It costs the same however many files there are.
 */
#pragma once

#include "sandbox/mounts/mount_plan.h"

/* Both run in the sandbox's user and mount namespaces, with capabilities. */
int replay_overlay_raise(struct mount_plan *plan, struct error *error);
int replay_overlay_lower(struct mount_plan *plan, struct error *error);
