/* What restoring has done and found since the user was last told. All zeroes is nothing. */
#pragma once

#include "common/strlist.h"
#include "kernel/history/indexes.h"
#include "kernel/session/archive.h"

struct findings {
    /* Executions. */
    struct indexes replayed, loaded, healed;
    struct indexes skipped;  /* they could not be run again, or only in part */
    struct indexes diverged; /* they failed only on replay, or only the first time */
    struct strlist restored, lost, changed, unverified;
    /* Of a checkpoint's heir. The names are also among the changed, or the unverified. */
    bool from_checkpoint;
    bool on_purpose; /* for an undo, which has said so */
    bool tasks_set_back, processes_ended;
    struct strlist severed, shared;
    bool left_running; /* threads or processes of a replay outlast the shield */
};

/*
 * Compares the fingerprints that the worker has reported for the kept keys with the history's. The
 * keys wait no more, and the history learns which are lost or different.
 */
void findings_verify(struct findings *findings, struct archive *archive, const struct indexes *kept,
                     struct slice reported);
/* An heir says which of its names hold something that a fork cannot keep. */
void findings_take_ties(struct findings *findings, const struct history *history,
                        struct slice reported);
bool findings_have_doubts(const struct findings *findings);
void findings_free(struct findings *findings);
