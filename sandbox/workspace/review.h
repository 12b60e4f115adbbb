/* Held changes, as the user examines and applies them. */
#pragma once

#include "sandbox/workspace/survey.h"

/* Whether the host has changed the real one since, or anything in it. */
bool review_is_contested(const struct survey *survey, const struct change *change);
/* Makes it real, unless it is contested. Take a folder before what is in it. */
int review_apply(struct survey *survey, struct change *change, struct error *error);
/* Drops it, and the new folders that it leaves empty. Take a folder after what is in it. */
int review_discard(struct survey *survey, struct change *change, struct error *error);
