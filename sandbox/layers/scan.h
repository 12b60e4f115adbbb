/*
 * A scan compares a layer, which is an overlay's folder of changes and its change index, with what
 * lies beneath. It walks the layer alone, so the size of the real folder does not matter. The layer
 * is locked while a scan is open, since other sandboxes and `redoubt changes` work on it too.
 */
#pragma once

#include "sandbox/layers/folder_events.h"
#include "sandbox/layers/lower.h"

struct scan {
    /* The caller's. */
    const char *layer;
    struct lower lower;
    struct folder_events *events; /* if not NULL, it is laid in each folder */
    bool pins;                    /* a file counts as changed even if the real one is the same */
    /* The scan's. */
    int lock, upper;
    uint64_t horizon; /* a change that the change index does not have was made after this date */
    struct change_index changes;
    bool altered; /* whoever changes an item sets this */
    bool partial; /* some of the layer is too deep, or cannot be read */
};

/* On failure there is nothing to close. */
int scan_open(struct scan *scan, struct error *error);
/* Looks again, after files were changed. */
void scan_repeat(struct scan *scan);
/* Stores the change index if it has changed. */
int scan_save(struct scan *scan, struct error *error);
void scan_close(struct scan *scan);

/* Notes that the upper version is no change to the lower one as that is now. */
void scan_resolve(struct scan *scan, struct change *change);
/* Whether the lower version has changed in such a way that the upper one is to go. */
bool scan_gives_way(const struct change *change);
/* Removes the upper version, so that the lower one shows. A folder may hold only caches. */
void scan_evict(struct scan *scan, const struct change *change);
/* Cleans up after a process that was killed while it published or applied changes. */
void scan_drop_drafts(const struct scan *scan);
/* Gives each implied deletion a whiteout, and makes opaque folders ordinary. */
void scan_spell_out(struct scan *scan);
/* Python lists a folder again only if its date has changed, and it sees the upper one's. */
void scan_follow_dates(const struct scan *scan);
/* Stores the horizon in a layer, for whoever takes over after a kill. */
void scan_set_horizon(const char *layer, uint64_t date);
