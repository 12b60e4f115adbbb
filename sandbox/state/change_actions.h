/* What the user can do with one held change. */
#pragma once

#include "sandbox/layers/held.h"
#include "sandbox/layers/published.h"

/* Whether the real folder's version is no longer the one that the change was made against. */
bool change_actions_has_conflict(const struct scan *scan, const struct change *change);
/* Fails, with the cause, if it cannot be applied without a loss. */
int change_actions_check(const struct scan *scan, const struct change *change, struct error *error);
int change_actions_apply(struct held *held, struct published *published, struct change *change,
                         struct error *error);
int change_actions_discard(struct held *held, const struct change *change, struct error *error);
