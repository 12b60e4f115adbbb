#include "kernel/jupyter/server_state.h"

#include "kernel/jupyter/execute.h"

void server_announce_busy(struct server *self, struct request *request)
{
    if (!request->is_announced)
        iopub_status(self->iopub, request_header(request), "busy");
    request->is_announced = true;
}

void server_conclude(struct server *self, struct request *request, struct slice metadata,
                     struct slice content)
{
    server_announce_busy(self, request);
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

void server_announce_input(struct server *self, const struct request *request)
{
    AUTO_BUFFER input = {0};
    if (!execute_is(request) || request->job.silent)
        return;
    execute_append_input(request, &input);
    iopub_announce(self->iopub, request_header(request), "execute_input", buffer_slice(&input));
}

struct request *server_running(const struct server *self)
{
    return self->session ? (struct request *)session_job(self->session) : NULL;
}

void server_submit(struct server *self, struct request *request, enum job_kind kind)
{
    request_make_job(request, parents_add(&self->parents, request_header(request)), kind);
    request->shell->running++;
    request->job.has_subshells = self->shells.count > 0;
    if (request->job.place == PLACE_ALONE)
        self->busy_since = units_now();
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
