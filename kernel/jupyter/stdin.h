/* The stdin socket: asks a cell's client for input, and knows its reply from stale ones. */
#pragma once

#include "kernel/jupyter/request.h"

struct prompter {
    struct loop *loop;
    struct transport *transport;
    /* The prompter's own. */
    const struct request *asker; /* NULL while no reply is expected */
    struct buffer content;
    uint64_t serial; /* of the input_request */
    struct timer retry;
};

void prompter_ask(struct prompter *prompter, const struct request *asker, struct slice content);
/* Takes a message if one waits, and passes it to the session if it is the expected reply. */
bool prompter_poll(struct prompter *prompter, struct session *session);
/* Expects no reply any more. */
void prompter_reset(struct prompter *prompter);
