/* `%redoubt changes`. The launcher does the work, and only the user can agree to it. */
#pragma once

#include "kernel/output/sink.h"
#include "kernel/session/prompts.h"

struct review {
    /* Set by the owner. */
    struct process *process;
    struct prompts *prompts;
    struct sink *sink;
    const struct job *job;

    enum { REVIEW_NONE, REVIEW_LISTING, REVIEW_ASKING, REVIEW_ACTING } stage;
    struct step_options options;
};

/* Takes the parts of a CALL_REVIEW, which returns when all is done. */
void review_begin(struct review *self, struct slice words);
void review_on_step_taken(struct review *self);
/* `value` is the user's reply, as JSON. */
void review_on_answer(struct review *self, struct slice value);
