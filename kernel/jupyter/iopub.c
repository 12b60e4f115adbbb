#include "kernel/jupyter/iopub.h"

#include "common/json/jsontext.h"
#include "kernel/jupyter/subscribers.h"

#define MERGE_TIME (25 * MSEC)
#define MERGE_SIZE (1 * MIB)

/*
 * Keeping stdout and stderr in order takes a message for each switch between them, and
 * jupyter_server mutes a cell that sends 3,000 in 3 s. Past this allowance they are grouped.
 */
#define SWITCH_BURST 2200
#define SWITCH_COST (10 * MSEC)

#define MAX_BACKLOG (128 * MIB)
#define BACKLOG_CHECK (20 * MSEC)
#define STALL_PATIENCE (5 * SECOND)

enum flow {
    FLOW_OPEN,
    FLOW_WAITING,
    FLOW_DROPPING,
};

struct iopub {
    struct loop *loop;
    struct transport *transport;
    const struct connection *connection;
    void (*pause)(void *context, bool paused);
    void *context;
    bool spoken;
    /* Text that is held for merging. */
    struct buffer parent;
    struct buffer text[2]; /* stdout, stderr */
    bool stderr_first;
    struct timer merge_timer;
    usec_t switches_paid_until;
    /* The backlog. */
    enum flow flow;
    struct timer backlog_timer;
    size_t least_backlog;
    usec_t progress_at;
    struct buffer noted_parent;
};

static void broadcast(struct iopub *self, struct slice parent, const struct publication *what)
{
    AUTO_FREE char *name =
        alloc_format("kernel.%s.%s", transport_author(self->transport)->session, what->type);
    struct slice topic = slice_of(name);
    struct outgoing message = {&topic,       1, what->type, parent, what->metadata, what->content,
                               what->buffers};
    transport_send(self->transport, CHANNEL_IOPUB, &message);
    self->spoken = true;
}

static struct publication plain(const char *type, struct slice content)
{
    return (struct publication){type, SLICE("{}"), content, SLICE("")};
}

static void append_stream(struct buffer *content, bool is_stderr, struct slice text)
{
    buffer_printf(content, "{\"name\":\"%s\",\"text\":", is_stderr ? "stderr" : "stdout");
    jsontext_append_string(content, text);
    buffer_append(content, SLICE("}"));
}

static void set_flow(struct iopub *self, enum flow flow)
{
    self->flow = flow;
    self->pause(self->context, flow == FLOW_WAITING);
    if (flow == FLOW_WAITING)
        loop_start_timer(self->loop, &self->backlog_timer, BACKLOG_CHECK);
    buffer_clear(&self->noted_parent);
}

/* libzmq has no event for a queue that drains, so this looks while the code is made to wait. */
static void check_backlog(void *context)
{
    struct iopub *self = context;
    size_t backlog = transport_backlog(self->transport);
    if (backlog < self->least_backlog) {
        self->least_backlog = backlog;
        self->progress_at = units_now();
    }
    bool stalled = units_now() - self->progress_at > STALL_PATIENCE;
    if (stalled && subscribers_drop_stalled(self->connection)) {
        log_line("hung up on a client that has left %s of output unread", units_size(backlog).text);
        self->progress_at = units_now();
        stalled = false;
    }
    set_flow(self, backlog < MAX_BACKLOG ? FLOW_OPEN : stalled ? FLOW_DROPPING : FLOW_WAITING);
}

static void note_dropping(struct iopub *self, struct slice parent)
{
    if (slice_is_same(buffer_slice(&self->noted_parent), parent))
        return;
    buffer_set(&self->noted_parent, parent);
    AUTO_FREE char *note =
        alloc_format("\n[redoubt] Output is being dropped, because a client has left "
                     "%s of it unread.\n",
                     units_size(MAX_BACKLOG).text);
    AUTO_BUFFER content = {0};
    append_stream(&content, true, slice_of(note));
    struct publication stream = plain("stream", buffer_slice(&content));
    broadcast(self, parent, &stream);
}

static void send_output(struct iopub *self, struct slice parent, const struct publication *what)
{
    /* A client that reads may have come since. */
    bool is_new = !slice_is_same(buffer_slice(&self->noted_parent), parent);
    if (self->flow == FLOW_DROPPING && (transport_backlog(self->transport) < MAX_BACKLOG / 2 ||
                                        (is_new && subscribers_drop_stalled(self->connection))))
        set_flow(self, FLOW_OPEN);
    if (self->flow == FLOW_DROPPING) {
        note_dropping(self, parent);
        return;
    }
    broadcast(self, parent, what);
    if (self->flow == FLOW_OPEN && transport_backlog(self->transport) >= MAX_BACKLOG) {
        self->least_backlog = SIZE_MAX;
        set_flow(self, FLOW_WAITING);
    }
}

static void flush_stream(struct iopub *self, bool is_stderr)
{
    struct buffer *text = &self->text[is_stderr];
    if (!buffer_size(text))
        return;
    AUTO_BUFFER content = {0};
    append_stream(&content, is_stderr, buffer_slice(text));
    buffer_clear(text);
    struct publication stream = plain("stream", buffer_slice(&content));
    send_output(self, buffer_slice(&self->parent), &stream);
}

void iopub_flush(struct iopub *self)
{
    loop_stop_timer(self->loop, &self->merge_timer);
    flush_stream(self, self->stderr_first);
    flush_stream(self, !self->stderr_first);
}

static void on_merge_time(void *context)
{
    iopub_flush(context);
}

static bool can_afford_switch(struct iopub *self)
{
    usec_t now = units_now();
    if (self->switches_paid_until < now)
        self->switches_paid_until = now;
    if (self->switches_paid_until - now >= SWITCH_BURST * SWITCH_COST)
        return false;
    self->switches_paid_until += SWITCH_COST;
    return true;
}

void iopub_write(struct iopub *self, struct slice parent, bool is_stderr, struct slice bytes)
{
    if (!slice_is_same(buffer_slice(&self->parent), parent)) {
        iopub_flush(self);
        buffer_set(&self->parent, parent);
        self->switches_paid_until = 0;
    } else if (buffer_size(&self->text[!is_stderr]) && can_afford_switch(self)) {
        iopub_flush(self);
    }
    if (!self->merge_timer.running) {
        self->stderr_first = is_stderr;
        loop_start_timer(self->loop, &self->merge_timer, MERGE_TIME);
    }
    buffer_append(&self->text[is_stderr], bytes);
    if (buffer_size(&self->text[is_stderr]) >= MERGE_SIZE)
        iopub_flush(self);
}

void iopub_publish(struct iopub *self, struct slice parent, const struct publication *publication)
{
    iopub_flush(self);
    send_output(self, parent, publication);
}

void iopub_announce(struct iopub *self, struct slice parent, const char *type, struct slice content)
{
    iopub_flush(self);
    struct publication message = plain(type, content);
    broadcast(self, parent, &message);
}

void iopub_status(struct iopub *self, struct slice parent, const char *state)
{
    AUTO_FREE char *content = alloc_format("{\"execution_state\":\"%s\"}", state);
    iopub_announce(self, parent, "status", slice_of(content));
}

static void welcome(struct iopub *self, struct slice topic)
{
    AUTO_BUFFER content = {0};
    buffer_append(&content, SLICE("{\"subscription\":"));
    jsontext_append_string(&content, topic);
    buffer_append(&content, SLICE("}"));
    struct outgoing message = {
        &topic, 1, "iopub_welcome", SLICE("{}"), SLICE("{}"), buffer_slice(&content), SLICE("")};
    transport_send(self->transport, CHANNEL_IOPUB, &message);
    /* Sent at the very start, it would reach nobody. */
    if (!self->spoken)
        iopub_status(self, SLICE("{}"), "starting");
}

bool iopub_poll(struct iopub *self)
{
    struct packet packet;
    if (!transport_receive(self->transport, CHANNEL_IOPUB, &packet))
        return false;
    struct slice topic = packet.frames[0];
    if (slice_skip(&topic, "\x01") && topic.size <= KIB)
        welcome(self, topic);
    packet_free(&packet);
    return true;
}

struct iopub *iopub_new(struct loop *loop, struct transport *transport,
                        const struct connection *connection,
                        void (*pause)(void *context, bool paused), void *context)
{
    struct iopub *self = alloc_zeroed(sizeof *self);
    *self = (struct iopub){
        .loop = loop,
        .transport = transport,
        .connection = connection,
        .pause = pause,
        .context = context,
        .merge_timer = {.callback = on_merge_time, .context = self},
        .backlog_timer = {.callback = check_backlog, .context = self},
    };
    return self;
}

void iopub_free(struct iopub *self)
{
    if (!self)
        return;
    iopub_flush(self);
    loop_stop_timer(self->loop, &self->backlog_timer);
    buffer_free(&self->parent);
    buffer_free(&self->text[0]);
    buffer_free(&self->text[1]);
    buffer_free(&self->noted_parent);
    free(self);
}
