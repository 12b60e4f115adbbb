/*
 * Effects: a list of facts about keys, as the worker and the kernel exchange them and the journal
 * keeps them. Each fact is three parts: a tag with an optional decimal number, a key, and data.
 *
 * A key is a name of the user's, a result as "Out[3]", a module as "module numpy", or a piece of
 * hidden state such as "os.getcwd()". worker/protocol/effects.py has the
 * same tags. The lower-case ones are stored, and must keep their meaning.
 */
#pragma once

#include "common/buffer.h"

#define EFFECT_MODULE_PREFIX "module "
#define EFFECT_MAX_KEY 1000
/* In place of a fingerprint. */
#define EFFECT_UNKNOWN "?"
#define EFFECT_LITERAL "-" /* a library's setting whose value stands in the code */

enum effect_tag {
    EFFECT_READ = 'r',
    /* Writes. The data is a fingerprint. Keys with one number share objects. */
    EFFECT_BOUND = 'b',
    EFFECT_MUTATED = 'm',
    EFFECT_ASSUMED = 'a', /* it may have been mutated, and there is no telling */
    EFFECT_DELETED = 'd',
    EFFECT_STATE = 's',   /* the data is the value, for the worker; none for the default */
    EFFECT_INITIAL = 'q', /* no write: hidden state as an import within the cell had left it */
    EFFECT_GROUPED = 'g', /* no write: only the number counts */
    /*
     * The key is one of a group too large to be listed, whose other keys so get that number too.
     * With any data, they count as EFFECT_ASSUMED.
     */
    EFFECT_WHOLE_GROUP = 'c',
    /* Of a cell that failed. */
    EFFECT_PROMISED = 'p', /* it would have bound this */
    EFFECT_LACKED = 'l',
    EFFECT_WOULD_CHANGE = 'w', /* in what did not run to its end */
    /* The number is that of a file of saved values. */
    EFFECT_SAVED = 'u',
    EFFECT_ANCHOR = 'n', /* the file refers to this key */
    EFFECT_FLAG = 'f',
    EFFECT_ACCESS = 'i', /* to a file or the network */
    EFFECT_FILES = 'j',  /* the key stands for the files that it used, as they were then */
    /* The kernel's own. */
    EFFECT_REVIVED = 'v',      /* it is again as it was before the last clean shutdown */
    EFFECT_CELL_DELETED = 'x', /* the key is a cell's id */
    EFFECT_UNREPEATABLE = 'k', /* the number is 1 + the index of an execution */
    EFFECT_UNDONE = 'z',       /* the same: it is taken back, with all that came after it */
    EFFECT_ORIGIN = 'o',       /* the same: this one has not run, but has taken over its results */
    EFFECT_FINGERPRINT = 'h',  /* the same: what it made of the key has that one, taken later */
    EFFECT_LOST = 'e',         /* the same: for that one's sake; the data is the cause */
    EFFECT_RETRIED = 'y',      /* the key was lost, and waits again */
    /* In orders to the worker, and in its answers. */
    EFFECT_COMMAND = 'C', /* a cell has reached `%redoubt`; the number is the line */
    EFFECT_DENIED =
        'D', /* the data is a path that was "written", or absent and "probed" or "named" */
    EFFECT_REAL = 'R',     /* the data is a folder in which writes take effect at once */
    EFFECT_FRESH = 'F',    /* a step gets the key as this pass has made it */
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
