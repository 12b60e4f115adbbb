/*
 * Effects: a list of facts about keys, as the worker and the kernel exchange them and the journal
 * keeps them. Each fact is three parts: a tag with an optional decimal number, a key, and data.
 *
 * A key is a name of the user's, a result as "Out[3]", a module as "module numpy", or a piece of
 * hidden state such as "os.getcwd()". sandbox/worker/redoubt_worker/tracking/effects.py has the
 * same tags. The lower-case ones are stored, and must keep their meaning.
 */
#pragma once

#include "common/buffer.h"

#define EFFECT_MAX_KEY 1000
#define EFFECT_UNKNOWN "?"

enum effect_tag {
    EFFECT_READ = 'r',
    /* Writes. The data is a fingerprint. Keys with one number share objects. */
    EFFECT_BOUND = 'b',
    EFFECT_MUTATED = 'm',
    EFFECT_ASSUMED = 'a', /* it may have been mutated, and there is no telling */
    EFFECT_DELETED = 'd',
    EFFECT_STATE = 's',   /* the data is the value, for the worker; none for the default */
    EFFECT_GROUPED = 'g', /* no write: only the number counts */
    /* Of a cell that failed. */
    EFFECT_PROMISED = 'p', /* it would have bound this */
    EFFECT_LACKED = 'l',
    EFFECT_WOULD_CHANGE = 'w', /* a name that was missing */
    /* The number is that of a file of saved values. */
    EFFECT_SAVED = 'u',
    EFFECT_ANCHOR = 'n', /* the file refers to this key */
    EFFECT_FLAG = 'f',
    EFFECT_ACCESS = 'i', /* to a file or the network */
    /* The kernel's own. */
    EFFECT_REVIVED = 'v',      /* it is again as it was before the last clean shutdown */
    EFFECT_CELL_DELETED = 'x', /* the key is a cell's id */
    EFFECT_UNREPEATABLE = 'k', /* the number is 1 + the index of an execution */
    EFFECT_UNDONE = 'z',       /* the same: it is taken back, with all that came after it */
    EFFECT_ORIGIN = 'o',       /* the same: this one has not run, but has taken over its results */
    /* In orders to the worker. */
    EFFECT_FRESH = 'F',    /* a step gets the key as this round has made it */
    EFFECT_BORROWED = 'B', /* as it is in the live namespace */
    EFFECT_ABSENT = 'A',
    EFFECT_LOAD = 'L',
    EFFECT_KEEP = 'K',
    EFFECT_WAITING = 'W',
    EFFECT_SOURCE = 'S',
};

struct effect {
    enum effect_tag tag;
    uint32_t number; /* or 0 */
    struct slice key, data;
};

/* Passes over what is malformed. A key is valid UTF-8, without a NUL. */
bool effect_take(struct slice *effects, struct effect *effect);
void effect_append(struct buffer *effects, struct effect effect);
