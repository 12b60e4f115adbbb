/* `%redoubt changes`. The launcher does the work, and only the user can agree to it. */
#pragma once

#include "kernel/output/sink.h"
#include "kernel/session/prompts.h"

struct changes_magic {
    /* Set by the owner. */
    struct process *process;
    struct prompts *prompts;
    struct sink *sink;
    const struct job *job;

    enum { REVIEW_NONE, REVIEW_LISTING, REVIEW_ASKING, REVIEW_ACTING } stage;
    struct step_options options;
};

/* Takes the parts of a CALL_REVIEW, which returns when all is done. */
void changes_magic_begin(struct changes_magic *self, struct slice words);
void changes_magic_on_step_taken(struct changes_magic *self);
/* `value` is the user's reply, as JSON. */
void changes_magic_on_answer(struct changes_magic *self, struct slice value);
/* Appends the reply to a client's own request for a review, which needs no consent. */
void changes_magic_append_reply(const struct review_answer *answer, struct buffer *out);
