/* The project: the folder that a sandbox sees of the one that it starts in. */
#pragma once

#include "sandbox/policy/policy.h"

/* The names that make a folder a project. It ends in NULL. */
extern const char *const PROJECT_MARKERS[];

bool project_has_marker(const char *folder);
/*
 * The nearest folder from the real path `folder` upwards that has a marker, if it lies below the
 * home and is the user's own. Else `folder` itself. The caller frees it.
 */
char *project_find(const char *folder);
/* The same under a policy. It fails if that names one which `folder` is not in. */
char *project_choose(const struct policy *policy, const char *folder, struct error *error);
