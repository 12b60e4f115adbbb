/* What a server has, and how its requests are submitted and concluded. */
#pragma once

#include "kernel/jupyter/comms.h"
#include "kernel/jupyter/debugger.h"
#include "kernel/jupyter/parents.h"
#include "kernel/jupyter/server.h"
#include "kernel/jupyter/stdin.h"
#include "kernel/output/comm_filter.h"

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
    struct comm_filter filter;
    struct stdin_channel input;
    struct parents parents;
    struct debugger debugger;
    bool has_extension; /* a client has asked for the state, and so knows of redoubt_rerun */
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

/* Sends the reply and `idle`, and frees the request. */
void server_conclude(struct server *self, struct request *request, struct slice metadata,
                     struct slice content);
void server_announce_fault(struct server *self, const struct request *request,
                           const struct kernel_error *fault, struct slice reply);
void server_submit(struct server *self, struct request *request, enum job_kind kind);
