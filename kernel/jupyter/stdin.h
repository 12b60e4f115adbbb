/* The stdin socket: asks a cell's client for input, and knows its reply from stale ones. */
#pragma once

#include "kernel/jupyter/request.h"

struct stdin_channel {
    struct loop *loop;
    struct transport *transport;
    /* The channel's own. */
    const struct request *asker; /* NULL while no reply is expected */
    struct buffer content;
    uint64_t serial; /* of the input_request */
    struct timer retry;
};

void stdin_channel_ask(struct stdin_channel *self, const struct request *asker,
                       struct slice content);
/* Takes a message if one waits, and passes it to the session if it is the expected reply. */
bool stdin_channel_poll(struct stdin_channel *self, struct session *session);
/* Expects no reply any more. */
void stdin_channel_reset(struct stdin_channel *self);
