/* What the user can do with one held change. */
#pragma once

#include "sandbox/layers/held.h"
#include "sandbox/layers/published.h"

/* Whether the real folder's version is no longer the one that the change was made against. */
bool review_has_conflict(const struct scan *scan, const struct change *change);
/* Fails, with the cause, if it cannot be applied without a loss. */
int review_check(const struct scan *scan, const struct change *change, struct error *error);
int review_apply(struct held *held, struct published *published, struct change *change,
                 struct error *error);
int review_discard(struct held *held, const struct change *change, struct error *error);
