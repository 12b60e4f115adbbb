#include "kernel/jupyter/server_state.h"

#include "kernel/jupyter/execute.h"

void server_conclude(struct server *server, struct request *request, struct slice metadata,
                     struct slice content)
{
    iopub_flush(server->iopub);
    request_reply(request, server->transport, metadata, content);
    iopub_status(server->iopub, request_header(request), "idle");
    request_free(request);
}

void server_announce_fault(struct server *server, const struct request *request,
                           const struct kernel_error *fault, struct slice reply)
{
    AUTO_BUFFER struct buffer content = {0};
    execute_append_error(fault, reply, &content);
    iopub_announce(server->iopub, request_header(request), "error", buffer_slice(&content));
}

void server_submit(struct server *server, struct request *request, enum job_kind kind)
{
    request_make_job(request, parents_add(&server->parents, request_header(request)), kind);
    *(server->running ? &server->beside : &server->running) = request;
    if (kind == JOB_EXECUTE && (request->job.store_history || !buffer_size(&server->last_cell))) {
        buffer_set(&server->last_cell, request_header(request));
    }
    session_submit(server->session, &request->job);
}

void server_interrupt(struct server *server)
{
    session_interrupt(server->session);
}

void server_shut_down(struct server *server)
{
    server->phase = SERVER_CLOSING;
    session_finish(server->session);
}
