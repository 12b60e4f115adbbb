/*
 * Changes to a sandbox's files. They go to the top layer of a mount, and leave it as overlayfs
 * would, so that the launcher reads it in the same way. All return a negative errno on failure.
 */
#pragma once

#include "sandbox/broker/lookup.h"

/* Makes it one that may be changed in place. */
int edits_copy_up(const struct lookup *lookup, struct node *node, bool with_contents);
/* For a node that is missing: returns its folder in the top layer, with nothing at its name. */
int edits_make_room(const struct lookup *lookup, const struct node *node);
int edits_make_folder(const struct lookup *lookup, const struct node *node, mode_t mode);
int edits_remove(const struct lookup *lookup, const struct node *node);
/* `to` may be missing. A folder that a lower layer has gives EXDEV. */
int edits_rename(const struct lookup *lookup, struct node *from, const struct node *to);
