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
    bool left_running; /* threads or processes of a replay outlast the shield */
};

/*
 * Compares the fingerprints that the worker has reported for the kept keys with the history's. The
 * keys wait no more, and the history learns which are lost or different.
 */
void findings_verify(struct findings *findings, struct archive *archive, const struct indexes *kept,
                     struct slice reported);
bool findings_have_doubts(const struct findings *findings);
void findings_free(struct findings *findings);
