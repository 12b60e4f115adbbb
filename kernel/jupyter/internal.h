/* What server.c, which orders the requests, shares with handlers.c, which serves each type. */
#pragma once

#include "kernel/jupyter/comms.h"
#include "kernel/jupyter/parents.h"
#include "kernel/jupyter/server.h"
#include "kernel/jupyter/stdin.h"

enum server_phase {
    SERVER_STARTING, /* requests wait in their sockets */
    SERVER_SERVING,
    SERVER_CLOSING,
};

struct server {
    struct loop *loop;
    const struct connection *connection;
    const struct policy *policy;
    struct server_source *source;
    struct transport *transport;
    struct iopub *iopub;
    struct session *session;
    struct comms *comms;
    struct stdin_channel input;
    struct parents parents;
    enum server_phase phase;
    struct buffer info; /* the interpreter's share of kernel_info */
    char *failure;
    struct request_queue queue;
    struct request_queue context_requests; /* requests for context, which wait for the values */
    struct request *running, *beside;      /* with the session */
    struct buffer last_cell;               /* the header that output gets while no request runs */
    /* A failed cell whose reply is held back, while the cells that were sent with it arrive. */
    struct held_reply {
        struct request *request;
        struct buffer metadata, content;
        usec_t since;
        struct timer timer;
    } held;
};

/* Whether the request is served at once, even while a cell runs. */
bool handlers_is_urgent(const struct request *request);
bool handlers_is_comm(const struct request *request);
/* Publishes `busy` and serves the request, which ends in server_conclude or server_submit. */
void handlers_serve(struct server *server, struct request *request);
/* Answers the requests for context that have waited. */
void handlers_on_variables_listed(void *server);

/* Sends the reply and `idle`, and frees the request. */
void server_conclude(struct server *server, struct request *request, struct slice metadata,
                     struct slice content);
void server_announce_fault(struct server *server, const struct request *request,
                           const struct kernel_error *fault, struct slice reply);
/* While no request runs. The session may be another one afterwards. */
void server_learn_notebook(struct server *server, const char *path);
void server_submit(struct server *server, struct request *request, enum job_kind kind);
