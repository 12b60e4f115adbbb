/*
 * What stays of ended sessions: each for a week, and their saved values within one limit for all.
 * A session that is in use is never touched, and one that is paused stays whole: for 90 days, if it
 * has a name.
 *
 * `shared` is a state folder that other machines use too, or NULL for the user's own. In a shared
 * one, a killed session is about to move and its saved values are all the state that it has. So
 * there only those that were shut down count towards the limit.
 */
#pragma once

#include "common/units.h"

#define RETENTION_SAVED_LIMIT ((uint64_t)4 << 30)

struct forgetting {
    unsigned removed, in_use;
};

/* Removes the ended sessions of `folder`, or of all folders if that is NULL. */
int retention_forget(const char *shared, const char *folder, struct forgetting *counts,
                     struct error *error);
/*
 * Removes the sessions that have been unused for a week, and returns the bytes of saved values that
 * are left. A shared folder is looked at once an hour; in between, this returns 0.
 */
uint64_t retention_expire(const char *shared);
/* The bytes of saved values that count towards the limit. */
uint64_t retention_measure(const char *shared);
/* Removes saved values until the rest is within the limit, first of the sessions idle longest. */
void retention_trim(const char *shared);
