/* The effects that tell the worker what each step of a plan gets, and what it gives. */
#pragma once

#include "kernel/planning/verifier.h"

/* All zeroes, but for the history, is the start of a round. */
struct briefing {
    const struct history *history;
    uint32_t *made; /* by key: the version that the round has left so far */
    uint32_t told;  /* the versions of hidden state before this one have been sent */
};

/* The code of each execution since the last clean shutdown, for `In` and the history. */
void briefing_append_sources(const struct history *history, uint32_t since, struct buffer *out);
void briefing_append_run(struct briefing *briefing, struct verifier *verifier,
                         const struct step *step, struct buffer *out);
/* After the run, if there is one. */
void briefing_append_load(struct briefing *briefing, const struct step *step, struct buffer *out);
void briefing_append_present(struct briefing *briefing, struct buffer *out);
void briefing_append_close(const struct history *history, const struct indexes *kept,
                           struct buffer *out);
/* Each with the text of its error. */
void briefing_append_lost(const struct history *history, struct buffer *out);
/* Also for closing: those of the keys that an undo has left without a version. */
void briefing_append_retracted(const struct history *history, const struct indexes *keys,
                               struct buffer *out);
void briefing_free(struct briefing *briefing);
