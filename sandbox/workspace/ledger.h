/* What is known of each path that a sandbox has changed, and the file in which that is kept. */
#pragma once

#include "common/error.h"
#include "sandbox/stamp.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* The numbers of both are stored. */
enum change_kind { CHANGE_FILE, CHANGE_LINK, CHANGE_SPECIAL, CHANGE_FOLDER, CHANGE_DELETION };
enum change_state {
    CHANGE_FRESH,   /* nothing has been decided about it yet */
    CHANGE_SETTLED, /* it is no change: the real folder got it, or does not have to */
    CHANGE_HELD,
    CHANGE_CONTESTED, /* held, and the user has been told that the real one has changed too */
};

/* "Inner" is the version in the overlay's upper folder, and "outer" the one in the real folder. */
struct change {
    char *path;
    uint64_t kind, state;
    uint64_t inner;
    uint64_t base;  /* the outer stamp that the change was made against */
    uint64_t since; /* the date after which a change to the outer one is a conflict */
    /* Not stored. */
    uint64_t outer, outer_date;
    mode_t inner_mode, outer_mode;
    bool shared;  /* the inner file has further names */
    bool foreign; /* the outer one has an owner or group that a sandbox has no name for */
    bool opaque;  /* a folder that hides all of the outer one's entries */
    bool implied; /* a deletion that has no whiteout */
    bool ignored; /* a cache, which is never held */
};

/* All zeroes is an empty one. */
struct ledger {
    struct change *items; /* once sorted, each folder is followed by all that is in it */
    size_t count;
};

/* A missing or damaged file is an empty ledger, which errs on the side of holding. */
int ledger_load(struct ledger *ledger, const char *path, struct error *error);
int ledger_save(const struct ledger *ledger, const char *path, struct error *error);
/* Takes over the path. The result is valid until the next call. */
struct change *ledger_add(struct ledger *ledger, struct change change);
void ledger_sort(struct ledger *ledger);
struct change *ledger_find(const struct ledger *sorted, const char *path);
/* Whether the user has to know of it. A new folder counts only if nothing in it does. */
bool ledger_is_pending(const struct ledger *sorted, const struct change *change);
void ledger_free(struct ledger *ledger);
