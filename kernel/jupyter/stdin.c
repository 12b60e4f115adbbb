#include "kernel/jupyter/stdin.h"

#include "common/json/jsontext.h"

/* A client's sockets connect one by one, so its stdin may come a moment after its first cell. */
#define RETRY_TIME (100 * MSEC)

static void send_prompt(void *context)
{
    struct stdin_channel *self = context;
    const struct wire *wire = &self->asker->wire;
    struct outgoing message = {wire->routes,    wire->route_count,
                               "input_request", request_header(self->asker),
                               SLICE("{}"),     buffer_slice(&self->content),
                               SLICE("")};
    if (!transport_send(self->transport, CHANNEL_STDIN, &message))
        loop_start_timer(self->loop, &self->retry, RETRY_TIME);
    self->serial = transport_author(self->transport)->serial;
}

void stdin_channel_ask(struct stdin_channel *self, const struct request *asker,
                       struct slice content)
{
    stdin_channel_reset(self);
    while (stdin_channel_poll(self, NULL))
        continue;
    self->asker = asker;
    self->retry = (struct timer){.callback = send_prompt, .context = self};
    buffer_append(&self->content, content);
    send_prompt(self);
}

/* JupyterLab names the prompt that it answers; jupyter_client does not. */
static bool answers_older_prompt(const struct stdin_channel *self, const struct request *reply)
{
    struct slice parent = reply->wire.parts[WIRE_PARENT];
    AUTO_FREE char *id = slice_copy(jsontext_unquoted(jsontext_member(parent, "msg_id")));
    const char *serial = strrchr(id, '_');
    return slice_equals(jsontext_member(parent, "msg_type"), "\"input_request\"") && serial &&
           strtoull(serial + 1, NULL, 10) != self->serial;
}

static bool is_from_asker(const struct stdin_channel *self, const struct request *reply)
{
    return slice_is_same(self->asker->wire.routes[0], reply->wire.routes[0]);
}

static void take_reply(struct stdin_channel *self, const struct request *reply,
                       struct session *session)
{
    if (!self->asker || strcmp(reply->wire.type, "input_reply") != 0 ||
        !is_from_asker(self, reply) || answers_older_prompt(self, reply)) {
        log_line("dropped a message on stdin: no such reply is expected");
        return;
    }
    struct slice value = request_field(reply, "value");
    if (reply->packet.oversized || !jsontext_is_string(value)) {
        log_line("an input_reply is oversized or has no \"value\"; taking it as the end of input");
        value = SLICE("null");
    }
    stdin_channel_reset(self);
    session_answer(session, value);
}

bool stdin_channel_poll(struct stdin_channel *self, struct session *session)
{
    struct packet packet;
    if (!transport_receive(self->transport, CHANNEL_STDIN, &packet))
        return false;
    struct request *reply = request_new(self->transport, CHANNEL_STDIN, &packet);
    if (reply)
        take_reply(self, reply, session);
    request_free(reply);
    return true;
}

void stdin_channel_reset(struct stdin_channel *self)
{
    loop_stop_timer(self->loop, &self->retry);
    buffer_free(&self->content);
    self->asker = NULL;
}
