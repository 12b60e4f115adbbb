/* What a server has, and how its requests are submitted and concluded. */
#pragma once

#include "kernel/jupyter/comms.h"
#include "kernel/jupyter/debugger.h"
#include "kernel/jupyter/parents.h"
#include "kernel/jupyter/server.h"
#include "kernel/jupyter/shells.h"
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
    bool has_threads;   /* the interpreter can run subshells */
    bool has_extension; /* a client has asked for the state, and so knows of redoubt_rerun */
    enum server_phase phase;
    struct buffer info; /* the interpreter's share of kernel_info */
    char *failure;
    struct shells shells;
    uint64_t arrivals;
    usec_t busy_since;                     /* when the session took up its job */
    struct timer wake;                     /* for what becomes due with time alone */
    struct request_queue context_requests; /* requests for context, which wait for the values */
    struct buffer last_cell;               /* the header that output gets while no request runs */
};

/* Unless it has been. */
void server_announce_busy(struct server *self, struct request *request);
/* Sends the reply and `idle`, and frees the request. */
void server_conclude(struct server *self, struct request *request, struct slice metadata,
                     struct slice content);
void server_announce_fault(struct server *self, const struct request *request,
                           const struct kernel_error *fault, struct slice reply);
/* For a cell that is not silent. */
void server_announce_input(struct server *self, const struct request *request);
/* The one that the session has as its own job, or NULL. */
struct request *server_running(const struct server *self);
void server_submit(struct server *self, struct request *request, enum job_kind kind);
