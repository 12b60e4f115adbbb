/*
 * A survey compares a layer, which is an overlay's folder of changes and its ledger, with what lies
 * beneath. It walks the layer alone, so the size of the real folder does not matter. The layer is
 * locked while a survey is open, since other sandboxes and `redoubt changes` work on it too.
 */
#pragma once

#include "sandbox/layers/folder_events.h"
#include "sandbox/layers/lower.h"

struct survey {
    /* The caller's. */
    const char *layer;
    struct lower lower;
    struct tripwire *tripwire; /* if not NULL, it is laid in each folder */
    /* The survey's. */
    int lock, upper;
    uint64_t horizon; /* a change that the ledger does not have was made after this date */
    struct ledger changes;
    bool altered; /* whoever changes an item sets this */
    bool partial; /* some of the layer is too deep, or cannot be read */
};

/* On failure there is nothing to close. */
int survey_open(struct survey *survey, struct error *error);
/* Looks again, after files were changed. */
void survey_repeat(struct survey *survey);
/* Stores the ledger if it has changed. */
int survey_save(struct survey *survey, struct error *error);
void survey_close(struct survey *survey);

/* Notes that the inner version is no change to the outer one as that is now. */
void survey_settle(struct survey *survey, struct change *change);
/* Whether the outer version has changed in such a way that the inner one is to go. */
bool survey_gives_way(const struct change *change);
/* Removes the inner version, so that the outer one shows. A folder may hold only caches. */
void survey_evict(struct survey *survey, const struct change *change);
/* Cleans up after a process that was killed while it published or applied changes. */
void survey_drop_drafts(const struct survey *survey);
/* Gives each implied deletion a whiteout, and makes opaque folders ordinary. */
void survey_spell_out(struct survey *survey);
/* Python lists a folder again only if its date has changed, and it sees the inner one's. */
void survey_follow_dates(const struct survey *survey);
/* Stores the horizon in a layer, for whoever takes over after a kill. */
void survey_set_horizon(const char *layer, uint64_t date);
