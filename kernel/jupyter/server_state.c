#include "kernel/jupyter/server_state.h"

#include "kernel/jupyter/execute.h"

void server_conclude(struct server *self, struct request *request, struct slice metadata,
                     struct slice content)
{
    iopub_flush(self->iopub);
    request_reply(request, self->transport, metadata, content);
    iopub_status(self->iopub, request_header(request), "idle");
    request_free(request);
}

void server_announce_fault(struct server *self, const struct request *request,
                           const struct kernel_error *fault, struct slice reply)
{
    AUTO_BUFFER content = {0};
    execute_append_error(fault, reply, &content);
    iopub_announce(self->iopub, request_header(request), "error", buffer_slice(&content));
}

void server_submit(struct server *self, struct request *request, enum job_kind kind)
{
    request_make_job(request, parents_add(&self->parents, request_header(request)), kind);
    *(self->running ? &self->beside : &self->running) = request;
    if (kind == JOB_EXECUTE && (request->job.store_history || !buffer_size(&self->last_cell))) {
        buffer_set(&self->last_cell, request_header(request));
    }
    session_submit(self->session, &request->job);
}

void server_interrupt(struct server *self)
{
    session_interrupt(self->session);
}

void server_shut_down(struct server *self)
{
    self->phase = SERVER_CLOSING;
    session_finish(self->session);
}
