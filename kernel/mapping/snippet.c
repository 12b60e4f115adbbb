#include "kernel/mapping/snippet.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "common/utf8.h"
#include "kernel/jupyter/execute.h"
#include "kernel/output/bundles.h"
#include "kernel/session/session.h"

struct snippet {
    struct loop *loop;
    const struct policy *policy;
    const struct snippet_events *events;
    void *context;
    struct sandbox *sandbox;
    struct journal journal;
    struct session *session;
    struct job job;
    struct buffer request;
    struct buffer text[2]; /* of stdout and stderr: a character that is not yet whole */
    struct buffer reply;
    char *failure;
    struct timer over;
};

static void send_message(struct snippet *self, const char *type, struct slice content)
{
    AUTO_BUFFER message = {0};
    buffer_printf(&message, "[\"%s\",", type);
    buffer_append(&message, content);
    buffer_append(&message, SLICE("]"));
    if (!buffer_size(&self->reply))
        self->events->message(self->context, buffer_slice(&message));
}

static void send_text(struct snippet *self, bool is_stderr, size_t size)
{
    AUTO_BUFFER content = {0};
    buffer_printf(&content, "{\"name\":\"%s\",\"text\":", is_stderr ? "stderr" : "stdout");
    jsontext_append_string(&content, slice_head(buffer_slice(&self->text[is_stderr]), size));
    buffer_append(&content, SLICE("}"));
    buffer_consume(&self->text[is_stderr], size);
    if (size)
        send_message(self, "stream", buffer_slice(&content));
}

static void on_text(void *context, uint32_t id, bool is_stderr, struct slice bytes)
{
    struct snippet *self = context;
    (void)id;
    buffer_append(&self->text[is_stderr], bytes);
    send_text(self, is_stderr, utf8_whole_size(buffer_slice(&self->text[is_stderr])));
}

static void on_news(void *context, uint32_t id, struct slice headline, struct slice lines)
{
    (void)headline;
    on_text(context, id, true, lines);
}

static void on_publish(void *context, uint32_t id, const struct publication *publication)
{
    struct snippet *self = context;
    const char *type = publication->type;
    AUTO_BUFFER filtered = {0};
    (void)id;
    if (slice_starts_with(slice_of(type), "comm_"))
        return;
    bool filters = self->policy->active_output != ACTIVE_OUTPUT_ALLOW && bundles_come_with(type);
    if (filters)
        bundles_filter_output(self->policy, publication->content, &filtered);
    send_message(self, type, filters ? buffer_slice(&filtered) : publication->content);
}

static void on_ready(void *context, struct slice info)
{
    struct snippet *self = context;
    (void)info;
    session_submit(self->session, &self->job);
}

/* Whether what Python does at its exit could be seen. */
static bool exit_matters(const struct policy *policy)
{
    return policy->files == FILES_GUARDED || policy_writes_real_files(policy) ||
           policy->hosts.count || policy->ports.count;
}

static void append_content(struct snippet *self, const struct job_result *result,
                           struct buffer *out)
{
    AUTO_BUFFER reply = {0};
    AUTO_BUFFER error = {0};
    if (self->policy->active_output != ACTIVE_OUTPUT_ALLOW && result->reply.size)
        bundles_filter_reply(self->policy, result->reply, &reply);
    else
        buffer_append(&reply, result->reply);
    if (result->fault) {
        execute_append_error(result->fault, buffer_slice(&reply), &error);
        send_message(self, "error", buffer_slice(&error));
    }
    buffer_append(out, buffer_slice(result->fault ? &error : &reply));
}

static void on_done(void *context, struct job *job, const struct job_result *result)
{
    struct snippet *self = context;
    struct buffer reply = {0};
    (void)job;
    for (int is_stderr = 0; is_stderr < 2; is_stderr++)
        send_text(self, is_stderr, buffer_size(&self->text[is_stderr]));
    buffer_append(&reply, SLICE("[\"reply\","));
    append_content(self, result, &reply);
    buffer_append(&reply, SLICE(","));
    jsontree_append(&reply, result->metadata, JSON_REAL_PRECISION(9));
    buffer_append(&reply, SLICE("]"));
    self->reply = reply;
    /* After a crash too, or the session would start another sandbox. */
    if (exit_matters(self->policy) || result->fault)
        session_finish(self->session);
    else
        loop_start_timer(self->loop, &self->over, 0);
}

static void on_finished(void *context, const char *failure)
{
    struct snippet *self = context;
    if (failure)
        self->failure = alloc_format("the sandbox cannot start: %s", failure);
    loop_start_timer(self->loop, &self->over, 0);
}

static void on_over(void *context)
{
    struct snippet *self = context;
    if (!self->failure)
        self->events->message(self->context, buffer_slice(&self->reply));
    self->events->ended(self->context, self->failure);
}

static void ignore_text(void *context, struct slice text)
{
    (void)context;
    (void)text;
}

static void ignore_life(void *context, bool is_up)
{
    (void)context;
    (void)is_up;
}

static void ignore_start(void *context, const struct execution *rerun)
{
    (void)context;
    (void)rerun;
}

static void keep_in_memory(struct journal *journal)
{
    (void)journal;
}

static void append_request(struct buffer *out, struct slice code)
{
    AUTO_FREE char *content = alloc_format("{\"code\":%.*s}", SLICE_ARGS(code));
    frame_append_part(out, SLICE("{\"msg_id\":\"snippet\",\"msg_type\":\"execute_request\"}"));
    frame_append_part(out, SLICE("{}"));
    frame_append_part(out, SLICE("{\"redoubt\":{\"keep_alive\":true}}"));
    frame_append_part(out, slice_of(content));
}

struct snippet *snippet_new(struct loop *loop, struct sandbox *sandbox, const struct policy *policy,
                            struct slice code, const struct snippet_events *events, void *context)
{
    /* The others need a job that may prompt, a second job, or a listing of variables. */
    static const struct session_events handlers = {.ready = on_ready,
                                                   .text = on_text,
                                                   .publish = on_publish,
                                                   .news = on_news,
                                                   .done = on_done,
                                                   .comms_lost = ignore_text,
                                                   .finished = on_finished,
                                                   .life = ignore_life,
                                                   .started = ignore_start,
                                                   .debugged = ignore_text};
    struct snippet *self = alloc_zeroed(sizeof *self);
    *self = (struct snippet){
        .loop = loop,
        .policy = policy,
        .events = events,
        .context = context,
        .sandbox = sandbox,
        .journal = {.clear = keep_in_memory, .flush = keep_in_memory},
        .over = {.callback = on_over, .context = self},
    };
    history_init(&self->journal.history);
    append_request(&self->request, code);
    self->job = (struct job){.id = 1,
                             .kind = JOB_EXECUTE,
                             .type = "execute_request",
                             .message = buffer_slice(&self->request),
                             .code = code,
                             .store_history = true,
                             .hides_passwords = true,
                             .is_last = true};
    self->session = session_new(loop_clock(loop), &SANDBOX_OPS, sandbox, &self->journal, policy,
                                &handlers, self);
    return self;
}

void snippet_pause(struct snippet *self, bool paused)
{
    session_pause(self->session, paused);
}

void snippet_free(struct snippet *self)
{
    if (!self)
        return;
    loop_stop_timer(self->loop, &self->over);
    if (!exit_matters(self->policy))
        sandbox_leave_tidying(self->sandbox);
    session_free(self->session);
    history_free(&self->journal.history);
    struct buffer *buffers[] = {&self->journal.notices, &self->request, &self->text[0],
                                &self->text[1], &self->reply};
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffer_free(buffers[i]);
    free(self->failure);
    free(self);
}
