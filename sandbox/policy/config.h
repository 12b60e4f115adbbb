/* The config file, and how it, the flags and a profile make one policy. */
#pragma once

#include "sandbox/policy/policy.h"

/* $XDG_CONFIG_HOME/redoubt, or NULL if there is no home. The caller frees it. */
char *config_folder(void);
/*
 * For a sandbox that starts in `folder`. `flags` are NAME=VALUE, and win over the file. `profile`
 * holds unless either names another.
 */
int config_resolve(struct policy *policy, enum profile profile,
                   const struct backend *const *backends, const char *folder,
                   const struct strlist *flags, struct error *error);
