/*
 * Where on cgroup v2 a sandbox's group may go. A group can hold processes or limit its children,
 * not both, so the caller's own usually has to be divided, and only its manager may allow that.
 */
#pragma once

#include "common/error.h"

/*
 * For a launcher that has read nothing yet. If systemd manages the caller's group, this runs
 * `argv` in a delegated scope in place of the process. It returns if there is no need or no way.
 * One that is in its scope already calls it too, with NULL.
 */
void delegation_seek_scope(char *const *argv);
/* The caller's group, with `controller` enabled for its children, or NULL. The caller frees it. */
char *delegation_prepare(const char *controller, struct error *error);
