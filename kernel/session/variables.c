#include "common/json/jsontext.h"
#include "kernel/session/internal.h"
#include "kernel/worker/request.h"

/* An interpreter that a task or a thread keeps busy is not waited for. */
#define PATIENCE (2 * SECOND)
#define MAX_VALUES_SIZE (4 * MIB)

void variables_keep(struct session *self, struct slice values)
{
    AUTO_BUFFER struct buffer room = {0};
    values = values.size < MAX_VALUES_SIZE ? values : SLICE("");
    buffer_set(&self->variables.values, passwords_hide_in_json(&self->passwords, values, &room));
    self->variables.since = self->history->count;
}

void variables_end(void *session)
{
    struct session *self = session;
    loop_stop_timer(self->loop, &self->variables.patience);
    self->events->variables_listed(self->context);
}

bool session_list_variables(struct session *session)
{
    struct variables *variables = &session->variables;
    bool busy = session->job && session->job->kind == JOB_EXECUTE;
    if (busy || session->phase != SESSION_OPEN ||
        (variables->state == VARIABLES_ORDERED && !variables->patience.running))
        return false;
    if (!variables->patience.running)
        loop_start_timer(session->loop, &variables->patience, PATIENCE);
    variables->state = GREATER(variables->state, VARIABLES_WANTED);
    job_advance_soon(session);
    return true;
}

void variables_order(struct session *self)
{
    AUTO_BUFFER struct buffer order = {0};
    if (self->variables.state != VARIABLES_WANTED)
        return;
    self->variables.state = VARIABLES_ORDERED;
    worker_request_append(&order, "variables", NULL, &(struct request_options){0});
    process_request(self->process, PROCESS_VARIABLES_REQUEST, buffer_slice(&order), SLICE(""));
}

bool variables_take_answer(struct session *self, const struct worker_message *message)
{
    if (message->type != FRAME_DONE || message->request != PROCESS_VARIABLES_REQUEST)
        return false;
    self->variables.state = VARIABLES_NONE;
    variables_keep(self, jsontext_member(message->completion.reply, "values"));
    variables_end(self);
    return true;
}

void variables_append_context(const struct session *self, const struct context_options *options,
                              bool from_outside, struct buffer *text, struct buffer *json)
{
    const struct job *job = self->job;
    struct event running =
        job ? (struct event){.count = self->attempt.count, .code = job->code, .cell = job->cell}
            : (struct event){0};
    bool shown = from_outside && job_shows_notices(job) && !self->attempt.recorded;
    struct context_sources sources = {self->history, &self->last_error,
                                      buffer_slice(&self->variables.values), self->variables.since,
                                      shown ? &running : NULL};
    context_append(&sources, options, text, json);
}

void session_append_context(const struct session *session, const struct context_options *options,
                            struct buffer *text, struct buffer *json)
{
    variables_append_context(session, options, true, text, json);
}
