/*
 * Decides which of the versions that a replay makes can be relied on. It does no I/O.
 *
 * One can if its fingerprint matches, or if all that made it was seen to be repeatable.
 */
#pragma once

#include "kernel/planning/planner.h"

/* The cause is a word that is stored; kernel/recovery/loss_message.c has the sentence for each. */
struct doubt {
    struct slice cause; /* empty if there is none */
    uint32_t execution;
};

/* All zeroes, but for the history, is the start of a restore pass. */
struct verifier {
    struct history *history;
    struct doubt *doubts; /* by version */
    uint32_t size;
};

/* Whether a step has to take the whole fingerprint of that version, which may be slow. */
bool verifier_needs_check(struct verifier *verifier, uint32_t version);
/* `reported` are the worker's effects: the fingerprints, and the files that were used. */
void verifier_note_run(struct verifier *self, const struct step *step, bool failed,
                       struct slice reported);
/* Returns false if a value did not load back equal. That is marked, for the next plan. */
bool verifier_note_load(struct verifier *self, const struct step *step, struct slice reported);
/* For keys whose steps have been run only in part. */
void verifier_note_abandoned(struct verifier *self, struct indexes *keys);
/* Of a key's present version. `print` is what it has now, or empty if it is missing. */
struct doubt verifier_judge(struct verifier *verifier, uint32_t key, struct slice print);
/* By key, the data of the reported effects that have that tag. The caller frees it. */
struct slice *verifier_collect(const struct history *history, struct slice reported,
                               enum effect_tag tag);
void verifier_free(struct verifier *self);
