/*
 * What a spec hides, so that cells can neither take Jupyter's keys nor choose what a later sandbox
 * may do. secrets.h has what is hidden by its name.
 */
#pragma once

#include "sandbox/policy/spec.h"

/*
 * Adds `given` and the folders of Redoubt's and Jupyter's settings to `spec->hidden`, and makes
 * those folders where cells could. It refuses writable places that would undo this.
 */
int masked_paths_plan(struct spec *spec, const struct strlist *given, struct error *error);
/* Whether a --mount covers the real `path` of the project. */
bool masked_paths_is_mounted_over(const struct spec *spec, const char *path);
/* Whether the sandbox sees something else there, for that or any other reason. */
bool masked_paths_covers(const struct spec *spec, const char *path);
