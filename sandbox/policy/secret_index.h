/*
 * Finds the entries of a project that may be secrets, at any depth. What each folder has is kept
 * with its stamp, so a later search lists only the folders that have changed.
 */
#pragma once

#include "sandbox/policy/spec.h"

struct secret_index;

/* It searches at once. */
struct secret_index *secret_index_new(const struct spec *spec);
/* Searches again if anything may have changed. Returns whether the suspects, or their files, have.
 */
bool secret_index_follow(struct secret_index *self);
/* Their absolute paths; see secrets_suspect. So are the dot entries of a home in the project. */
const struct strlist *secret_index_suspects(const struct secret_index *self);
void secret_index_free(struct secret_index *self);
