#include "kernel/jupyter/stdin.h"

#include "common/json/jsontext.h"

#include <stdlib.h>
#include <string.h>

/* A client's sockets connect one by one, so its stdin may come a moment after its first cell. */
#define RETRY_TIME (100 * MSEC)

static void send_prompt(void *context)
{
    struct prompter *self = context;
    const struct wire *wire = &self->asker->wire;
    struct outgoing message = {wire->routes,    wire->route_count,
                               "input_request", request_header(self->asker),
                               SLICE("{}"),     buffer_slice(&self->content),
                               SLICE("")};
    if (!transport_send(self->transport, CHANNEL_STDIN, &message))
        loop_start_timer(self->loop, &self->retry, RETRY_TIME);
    self->serial = transport_author(self->transport)->serial;
}

void prompter_ask(struct prompter *prompter, const struct request *asker, struct slice content)
{
    prompter_reset(prompter);
    while (prompter_poll(prompter, NULL))
        continue;
    prompter->asker = asker;
    prompter->retry = (struct timer){.callback = send_prompt, .context = prompter};
    buffer_append(&prompter->content, content);
    send_prompt(prompter);
}

/* JupyterLab names the prompt that it answers; jupyter_client does not. */
static bool answers_older_prompt(const struct prompter *self, const struct request *reply)
{
    struct slice parent = reply->wire.parts[WIRE_PARENT];
    AUTO_FREE char *id = slice_copy(jsontext_unquoted(jsontext_member(parent, "msg_id")));
    const char *serial = strrchr(id, '_');
    return slice_equals(jsontext_member(parent, "msg_type"), "\"input_request\"") && serial &&
           strtoull(serial + 1, NULL, 10) != self->serial;
}

static bool is_from_asker(const struct prompter *self, const struct request *reply)
{
    return slice_is_same(self->asker->wire.routes[0], reply->wire.routes[0]);
}

static void take_reply(struct prompter *self, const struct request *reply, struct session *session)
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
    prompter_reset(self);
    session_answer(session, value);
}

bool prompter_poll(struct prompter *prompter, struct session *session)
{
    struct packet packet;
    if (!transport_receive(prompter->transport, CHANNEL_STDIN, &packet))
        return false;
    struct request *reply = request_new(prompter->transport, CHANNEL_STDIN, &packet);
    if (reply)
        take_reply(prompter, reply, session);
    request_free(reply);
    return true;
}

void prompter_reset(struct prompter *prompter)
{
    loop_stop_timer(prompter->loop, &prompter->retry);
    buffer_free(&prompter->content);
    prompter->asker = NULL;
}
