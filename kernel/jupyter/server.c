#include "kernel/jupyter/execute.h"
#include "kernel/jupyter/handlers.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "kernel/context/overview.h"
#include "kernel/journal/journal_file.h"
#include "kernel/jupyter/turns.h"
#include "kernel/jupyter/vscode.h"
#include "kernel/output/bundles.h"
#include "kernel/output/news.h"

/* Requests */

static void learn_notebook(struct server *self, const struct request *request);

static bool serve_next(struct server *self)
{
    struct request *request = turns_take(self);
    if (!request)
        return false;
    learn_notebook(self, request);
    handlers_serve(self, request);
    return true;
}

/*
 * Sending on a socket can swallow the edge that announces a message on it. So this goes on until a
 * whole round has done nothing, which leaves each socket found empty after its last use.
 */
static bool poll_sockets(void *context)
{
    struct server *self = context;
    bool active = iopub_poll(self->iopub);
    if (self->phase == SERVER_STARTING)
        return active;
    active |= turns_receive(self, CHANNEL_CONTROL);
    active |= stdin_channel_poll(&self->input, self->session);
    active |= turns_receive(self, CHANNEL_SHELL);
    active |= turns_release_replies(self, false);
    active |= serve_next(self);
    return active;
}

/* The session's events */

/* Output with no request of its own goes to the one that runs code now, else to the last cell. */
static struct slice parent_for(const struct server *self, uint32_t id)
{
    struct slice header;
    if (parents_find(&self->parents, id, &header))
        return header;
    const struct request *active = server_running(self);
    if (active && (execute_is(active) || handlers_is_comm(active)))
        return request_header(active);
    return buffer_size(&self->last_cell) ? buffer_slice(&self->last_cell) : SLICE("{}");
}

static void on_ready(void *context, struct slice info)
{
    struct server *self = context;
    buffer_set(&self->info, info);
    self->has_threads = jsontext_bool(jsontext_member(info, "threads"), false);
    if (self->phase == SERVER_STARTING)
        self->phase = SERVER_SERVING;
}

static void on_text(void *context, uint32_t id, bool is_stderr, struct slice bytes)
{
    struct server *self = context;
    iopub_write(self->iopub, parent_for(self, id), is_stderr, bytes);
}

/* Returns false if it is to be dropped. Else its content may have been written anew in `room`. */
static bool filter(struct server *self, uint32_t id, struct publication *message,
                   struct buffer *room)
{
    enum active_output mode = self->policy->active_output;
    bool is_comm = slice_starts_with(slice_of(message->type), "comm_");
    bool has_bundle = bundles_come_with(message->type);
    if (mode == ACTIVE_OUTPUT_ALLOW || (!is_comm && !has_bundle))
        return true;
    if (has_bundle)
        bundles_filter_output(self->policy, message->content, room);
    else if (mode == ACTIVE_OUTPUT_STRIP || !comm_filter_apply(&self->filter, message, room))
        return false;
    if (is_comm && self->filter.notice) {
        AUTO_FREE char *line = alloc_format("[redoubt] %s\n", self->filter.notice);
        on_text(self, id, true, slice_of(line));
    }
    message->content = buffer_slice(room);
    return true;
}

static void on_publish(void *context, uint32_t id, const struct publication *publication)
{
    struct server *self = context;
    AUTO_BUFFER room = {0};
    struct publication shown = *publication;
    if (!filter(self, id, &shown, &room))
        return;
    comms_observe(self->comms, shown.type, shown.content);
    iopub_publish(self->iopub, parent_for(self, id), &shown);
}

/* A request does not say what its client can show, but these two have their marks. */
static bool is_from_notebook(const struct request *request)
{
    struct slice metadata = request->wire.parts[WIRE_METADATA];
    return jsontext_member(metadata, "recordTiming").size ||
           slice_starts_with(jsontext_member(metadata, "cellId"), "\"vscode-notebook-cell:");
}

static void on_news(void *context, uint32_t id, struct slice headline, struct slice lines)
{
    struct server *self = context;
    const struct request *request = server_running(self);
    AUTO_BUFFER content = {0};
    if (!headline.size || !request || request->job.id != id || !is_from_notebook(request)) {
        on_text(self, id, true, lines);
        return;
    }
    news_append_display(headline, lines, &content);
    iopub_announce(self->iopub, request_header(request), "display_data", buffer_slice(&content));
}

static void on_started(void *context, const struct execution *rerun)
{
    struct server *self = context;
    struct request *request = server_running(self);
    AUTO_BUFFER content = {0};
    if (!self->has_extension || (!rerun && !request->has_rerun))
        return;
    request->has_rerun = rerun;
    jsontree_append_new(&content,
                        json_pack("{s:o?}", "cell_id", rerun ? overview_name_cell(rerun) : NULL));
    iopub_announce(self->iopub, request_header(request), "redoubt_rerun", buffer_slice(&content));
}

static void on_prompt(void *context, struct slice content)
{
    struct server *self = context;
    iopub_flush(self->iopub);
    stdin_channel_ask(&self->input, server_running(self), content);
}

static void on_done(void *context, struct job *job, const struct job_result *result)
{
    struct server *self = context;
    struct request *request = (struct request *)job;
    request->shell->running--;
    if (request == self->input.asker)
        stdin_channel_reset(&self->input);

    AUTO_BUFFER error = {0};
    AUTO_BUFFER metadata = {0};
    AUTO_BUFFER filtered = {0};
    struct slice reply = result->reply;
    if (self->policy->active_output != ACTIVE_OUTPUT_ALLOW && reply.size) {
        bundles_filter_reply(self->policy, reply, &filtered);
        reply = buffer_slice(&filtered);
    }
    struct slice content = reply;
    if (result->fault) {
        execute_append_fault(request, result->fault, reply, &error);
        content = buffer_slice(&error);
        if (execute_is(request) || handlers_is_comm(request))
            server_announce_fault(self, request, result->fault, reply);
    }
    execute_append_metadata(request, result->failed ? "error" : "ok", result->metadata, &metadata);
    if (result->failed && request->stop_on_error && self->phase == SERVER_SERVING)
        turns_hold_reply(request, buffer_slice(&metadata), content);
    else
        server_conclude(self, request, buffer_slice(&metadata), content);
    if (result->exit)
        server_shut_down(self);
}

static void on_beside(void *context, struct job *job)
{
    struct request *request = (struct request *)job;
    if (job->has_started) {
        server_announce_input(context, request);
        return;
    }
    job->place = PLACE_ALONE;
    request->aborted = request->shell->is_deleted;
    request->shell->running--;
    request_queue_put_back(&request->shell->queue, request);
}

static void on_comms_lost(void *context, struct slice kept)
{
    struct server *self = context;
    if (self->phase == SERVER_SERVING)
        comms_close_others(self->comms, kept, self->iopub, parent_for(self, 0));
}

static void on_finished(void *context, const char *failure)
{
    struct server *self = context;
    if (failure)
        self->failure = alloc_string(failure);
    handlers_on_variables_listed(self);
    turns_release_replies(self, true);
    while (serve_next(self))
        continue;
    debugger_close(self);
    loop_quit(self->loop);
}

static void on_backlog(void *context, bool paused)
{
    struct server *self = context;
    if (self->session)
        session_pause(self->session, paused);
}

static const struct session_events EVENTS = {
    on_ready,    on_text,          on_publish,    on_news,
    on_prompt,   on_done,          on_comms_lost, handlers_on_variables_listed,
    on_finished, debugger_on_life, on_started,    debugger_on_message,
    on_beside,
};

static int open_session(struct server *self, const char *notebook, struct error *error)
{
    struct sandbox *sandbox = self->source->open(self->source, notebook, error);
    self->session = sandbox ? session_new(loop_clock(self->loop), &SANDBOX_OPS, sandbox,
                                          &self->source->journal, self->policy, &EVENTS, self)
                            : NULL;
    return sandbox ? 0 : -EINVAL;
}

/* A journal comes with its seed and its saved values, so it needs a sandbox of its own. */
static void learn_notebook(struct server *self, const struct request *request)
{
    bool is_helper = execute_is(request) && !request->aborted && self->phase == SERVER_SERVING &&
                     !server_running(self) &&
                     (jsontext_bool(request_field(request, "silent"), false) ||
                      !jsontext_bool(request_field(request, "store_history"), true));
    AUTO_FREE char *path = is_helper ? vscode_find_notebook(request_field(request, "code")) : NULL;
    struct journal *journal = &self->source->journal;
    struct error error;
    if (!path || !journal_file_note_notebook(journal, path))
        return;
    handlers_on_variables_listed(self);
    debugger_on_life(self, false);
    session_free(self->session);
    self->session = NULL;
    journal->transient = true;
    journal_file_close(journal);
    if (open_session(self, path, &error) < 0) {
        self->failure = alloc_string(error.text);
        loop_quit(self->loop);
    }
}

/* The interface */

struct server *server_new(struct loop *loop, const struct connection *connection,
                          struct server_source *source, const struct policy *policy,
                          struct error *error)
{
    struct server *self = alloc_zeroed(sizeof *self);
    *self = (struct server){.loop = loop,
                            .connection = connection,
                            .policy = policy,
                            .source = source,
                            .filter.policy = policy};
    /* The session first, so that the sandbox is built while the sockets are. */
    if (open_session(self, NULL, error) < 0) {
        free(self);
        return NULL;
    }
    self->comms = comms_new();
    self->transport = transport_open(loop, connection, error);
    self->input = (struct stdin_channel){.loop = loop, .transport = self->transport};
    if (!self->transport) {
        server_free(self);
        return NULL;
    }
    self->iopub = iopub_new(loop, self->transport, connection, on_backlog, self);
    loop_before_wait(loop, poll_sockets, self);
    return self;
}

void server_free(struct server *self)
{
    loop_before_wait(self->loop, NULL, NULL);
    loop_stop_timer(self->loop, &self->wake);
    session_free(self->session);
    self->session = NULL;
    shells_free(&self->shells);
    stdin_channel_reset(&self->input);
    iopub_free(self->iopub);
    transport_close(self->transport);
    comms_free(self->comms);
    comm_filter_free(&self->filter);
    parents_free(&self->parents);
    buffer_free(&self->info);
    buffer_free(&self->last_cell);
    free(self->failure);
    free(self);
}

const char *server_failure(const struct server *self)
{
    return self->failure;
}
