/*
 * Jupyter's debug protocol. The worker serves its requests. This keeps those that have set
 * something up, for each interpreter that follows, and lets nothing else out of the sandbox than
 * their responses and a few kinds of event: an editor obeys a request to run a program.
 */
#pragma once

#include "kernel/jupyter/request.h"

#include <jansson.h>

struct server;

/* All zeroes is a new one. */
struct debugger {
    struct request_queue unsent, sent;
    json_t *setup; /* an object of requests, in their order; NULL until there has been one */
    size_t setup_size;
    json_int_t stopped; /* the thread that has stopped them all, or 0 */
    uint32_t serial, epoch;
    bool is_set_up; /* the present interpreter has `setup` */
};

void debugger_serve(struct server *server, struct request *request);
/* As session_events has them, with the server as the context. */
void debugger_on_message(void *context, struct slice message);
void debugger_on_life(void *context, bool is_up);
/* Answers the requests that are left. */
void debugger_close(struct server *server);
