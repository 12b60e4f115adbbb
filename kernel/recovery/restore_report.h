/* What restoring has done and found since the user was last told. All zeroes is nothing. */
#pragma once

#include "kernel/journal/journal.h"
#include "kernel/planning/verifier.h"

struct restore_report {
    /* Executions. */
    struct indexes replayed, loaded, healed;
    struct indexes skipped;  /* they could not be run again, or only in part */
    struct indexes diverged; /* they failed only on replay, or only the first time */
    struct strlist restored, lost;
    struct strlist changed, unverified; /* the user has asked for them regardless */
    /* Of a restored worker. */
    bool from_checkpoint;
    bool on_purpose;      /* for an undo, which has said so */
    struct strlist files; /* those that were open, and have been set back */
    bool tasks_set_back, processes_ended;
    bool left_running; /* threads or processes of a replay outlast the replay overlay */
};

/*
 * Judges the kept keys by what the worker has reported of them. They wait no more, and the history
 * learns which are lost, and which of the `accepted` are different. Returns whether any is lost.
 */
bool restore_report_verify(struct restore_report *self, struct journal *journal,
                           struct verifier *verifier, const struct indexes *kept,
                           const struct indexes *accepted, struct slice reported);
bool restore_report_have_doubts(const struct restore_report *self);
void restore_report_free(struct restore_report *self);
