/* A job's questions to the user. Its clock stands while one is open. */
#pragma once

#include "kernel/output/passwords.h"
#include "kernel/session/job.h"

enum prompt_kind { PROMPT_NONE, PROMPT_PLAIN, PROMPT_PASSWORD, PROMPT_REVIEW };

struct prompts {
    /* Set by the owner. */
    struct timeout *timeout;
    const struct session_events *events;
    void *context;

    enum prompt_kind open;
    bool has_left_one;     /* a later one has taken the place of one that had no answer yet */
    struct buffer answers; /* as an event has them */
};

/* `content` is that of an input_request. */
void prompts_ask(struct prompts *self, enum prompt_kind kind, struct slice content);
/* Passes the user's reply, as JSON, to the worker. Returns true if it is for a review instead. */
bool prompts_answer(struct prompts *self, struct passwords *passwords, struct slice value);
/* The worker gets the end of input for one that is open. */
void prompts_close(struct prompts *self);
