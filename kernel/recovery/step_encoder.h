/* The effects that tell the worker what each step of a plan gets, and what it gives. */
#pragma once

#include "kernel/planning/verifier.h"

/* All zeroes, but for the history, is the start of a pass. */
struct step_encoder {
    const struct history *history;
    uint32_t *made; /* by key: the version that the pass has left so far */
    uint32_t told;  /* the versions of hidden state before this one have been sent */
};

/* The code of each execution since the last clean shutdown, for `In` and the history. */
void step_encoder_append_sources(const struct history *history, uint32_t since, struct buffer *out);
void step_encoder_append_run(struct step_encoder *self, struct verifier *verifier,
                             const struct step *step, struct buffer *out);
/* After the run, if there is one. */
void step_encoder_append_load(struct step_encoder *self, const struct step *step,
                              struct buffer *out);
void step_encoder_append_present(struct step_encoder *self, struct buffer *out);
void step_encoder_append_close(const struct history *history, const struct indexes *kept,
                               struct buffer *out);
/* Each with the text of its error. */
void step_encoder_append_lost(const struct history *history, struct buffer *out);
/* Also for closing: those of the keys that an undo has left without a version. */
void step_encoder_append_retracted(const struct history *history, const struct indexes *keys,
                                   struct buffer *out);
void step_encoder_free(struct step_encoder *self);
