/* What the owner of a sandbox has the trusted side do between requests. */
#pragma once

#include "common/fields.h"

enum sandbox_step {
    STEP_REFRESH,    /* before one: let it see what others have changed */
    STEP_FLUSH,      /* after one: publish or hold what it has written, and report on the limits */
    STEP_HOLD,       /* the same after a death that the sandbox outlives: open files are held */
    STEP_TAKE_BACK,  /* undo the changes to files from the mark `subject` on */
    STEP_MAKE_AGAIN, /* redo those of that mark */
    /* These tell why they have failed in the `failures` of their answer. */
    STEP_SNAPSHOT, /* name the files' present state by the mark; the words are the others to keep */
    STEP_ROLL_BACK, /* to the mark `subject`; with 0, to when the kernel started */
    STEP_EXPORT,    /* to each folder among the words; `subject` is an enum export_kind */
    STEP_IMPORT,    /* from the first word; the rest are pairs of a saved value and its new name */
    STEP_REVIEW,    /* of held changes; the words are the action and the paths */
    /*
     * While the replay overlay is up the network is closed, and writes are undone when it comes
     * down. With a `subject`, saved values may be needed.
     */
    STEP_RAISE_OVERLAY,
    STEP_LOWER_OVERLAY,
};

enum export_kind {
    EXPORT_FILES,
    EXPORT_WITH_SAVED_VALUES,
    EXPORT_WITH_DUMP, /* those too, and the memory that the worker is waiting to write */
};

/* All zeroes is none. A mark is a number that grows, and names the changes made from then on. */
struct step_options {
    uint64_t mark;
    /* For STEP_FLUSH, a mark to take back at once. For STEP_REVIEW, the token that is expected. */
    uint64_t subject;
    /* For STEP_FLUSH, the paths that code has been denied; see mounts/denials.h. */
    struct strlist words;
};

extern const struct field STEP_FIELDS[];
