#include "common/json/jsontext.h"
#include "kernel/session/internal.h"
#include "kernel/worker/request.h"

/* An interpreter that a task or a thread keeps busy is not waited for. */
#define PATIENCE (2 * SECOND)
#define MAX_VALUES_SIZE (4 * MIB)

void glimpse_keep(struct session *self, struct slice values)
{
    AUTO_BUFFER struct buffer room = {0};
    values = values.size < MAX_VALUES_SIZE ? values : SLICE("");
    buffer_set(&self->glimpse.values, passwords_hide_in_json(&self->passwords, values, &room));
    self->glimpse.since = self->history->count;
}

void glimpse_end(void *session)
{
    struct session *self = session;
    loop_stop_timer(self->loop, &self->glimpse.patience);
    self->events->glimpsed(self->context);
}

bool session_glimpse(struct session *session)
{
    struct glimpse *glimpse = &session->glimpse;
    bool busy = session->job && session->job->kind == JOB_EXECUTE;
    if (busy || session->phase != SESSION_OPEN ||
        (glimpse->state == GLIMPSE_ORDERED && !glimpse->patience.running))
        return false;
    if (!glimpse->patience.running)
        loop_start_timer(session->loop, &glimpse->patience, PATIENCE);
    glimpse->state = GREATER(glimpse->state, GLIMPSE_WANTED);
    job_advance_soon(session);
    return true;
}

void glimpse_order(struct session *self)
{
    AUTO_BUFFER struct buffer order = {0};
    if (self->glimpse.state != GLIMPSE_WANTED)
        return;
    self->glimpse.state = GLIMPSE_ORDERED;
    order_append(&order, "glimpse", NULL, &(struct terms){0});
    interpreter_request(self->interpreter, INTERPRETER_GLIMPSE_REQUEST, buffer_slice(&order),
                        SLICE(""));
}

bool glimpse_take_answer(struct session *self, const struct report *report)
{
    if (report->type != FRAME_DONE || report->request != INTERPRETER_GLIMPSE_REQUEST)
        return false;
    self->glimpse.state = GLIMPSE_NONE;
    glimpse_keep(self, jsontext_member(report->completion.reply, "values"));
    glimpse_end(self);
    return true;
}

void glimpse_append_context(const struct session *self, const struct context_wish *wish,
                            bool from_outside, struct buffer *text, struct buffer *json)
{
    const struct job *job = self->job;
    struct event running =
        job ? (struct event){.count = self->attempt.count, .code = job->code, .cell = job->cell}
            : (struct event){0};
    bool shown = from_outside && job_shows_notices(job) && !self->attempt.recorded;
    struct context_sources sources = {self->history, &self->mishap,
                                      buffer_slice(&self->glimpse.values), self->glimpse.since,
                                      shown ? &running : NULL};
    context_append(&sources, wish, text, json);
}

void session_append_context(const struct session *session, const struct context_wish *wish,
                            struct buffer *text, struct buffer *json)
{
    glimpse_append_context(session, wish, true, text, json);
}
