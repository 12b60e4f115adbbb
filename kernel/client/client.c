#include "kernel/client/client.h"

#include "common/json/jsontext.h"
#include "kernel/transport/transport.h"

/* After a reply whose status has not come, IOPub is taken to be still connecting. */
#define GREETING_PAUSE (20 * MSEC)

enum client_phase { CLIENT_GREETING, CLIENT_READY, CLIENT_LOST };

struct client {
    struct loop *loop;
    struct transport *transport;
    const struct client_events *events;
    void *context;
    enum client_phase phase;
    uint64_t greetings; /* the requests up to this one are the client's own */
    bool subscribed, hung_up;
    struct buffer info;
    struct client_request *requests; /* that are not yet done */
    struct timer look, greet, patience;
};

static void look_soon(void *context)
{
    struct client *self = context;
    if (self->phase != CLIENT_LOST)
        loop_start_timer(self->loop, &self->look, 0);
}

static uint64_t send_message(struct client *self, enum channel channel, const char *type,
                             struct slice metadata, struct slice content)
{
    transport_send(self->transport, channel,
                   &(struct outgoing){NULL, 0, type, SLICE("{}"), metadata, content, SLICE("")});
    look_soon(self);
    return transport_author(self->transport)->serial;
}

/* On control, which a kernel answers even while a cell runs. */
static void greet(void *context)
{
    struct client *self = context;
    self->greetings =
        send_message(self, CHANNEL_CONTROL, "kernel_info_request", SLICE("{}"), SLICE("{}"));
}

static void lose(struct client *self, const char *cause)
{
    self->phase = CLIENT_LOST;
    loop_stop_timer(self->loop, &self->look);
    loop_stop_timer(self->loop, &self->greet);
    loop_stop_timer(self->loop, &self->patience);
    self->events->lost(self->context, cause);
}

static void on_patience_over(void *context)
{
    lose(context, "the kernel does not answer");
}

/* The ids of this client's messages read SESSION_SERIAL. */
static uint64_t find_request(const struct client *self, struct slice parent)
{
    struct slice id = jsontext_unquoted(jsontext_member(parent, "msg_id"));
    struct slice session;
    if (!slice_take_until(&id, '_', &session) ||
        !slice_equals(session, transport_author(self->transport)->session))
        return 0;
    AUTO_FREE char *digits = slice_copy(id);
    return strtoull(digits, NULL, 10);
}

static void take_greeting(struct client *self, enum channel channel,
                          const struct client_message *message)
{
    self->subscribed |= channel == CHANNEL_IOPUB;
    if (!strcmp(message->type, "kernel_info_reply")) {
        buffer_set(&self->info, message->content);
        loop_start_timer(self->loop, &self->greet, GREETING_PAUSE);
    }
    if (!self->subscribed || !buffer_size(&self->info))
        return;
    AUTO_BUFFER info = self->info;
    self->info = (struct buffer){0};
    self->phase = CLIENT_READY;
    loop_stop_timer(self->loop, &self->greet);
    loop_stop_timer(self->loop, &self->patience);
    self->events->ready(self->context, buffer_slice(&info));
}

static void take_answer(struct client *self, enum channel channel, uint64_t serial,
                        const struct client_message *message)
{
    struct client_request **link = &self->requests;
    while (*link && (*link)->serial != serial)
        link = &(*link)->next;
    struct client_request *request = *link;
    if (!request) {
        if (channel == CHANNEL_IOPUB && self->events->late_output)
            self->events->late_output(self->context, message);
        return;
    }
    if (channel == CHANNEL_SHELL) {
        buffer_set(&request->reply, message->content);
        buffer_set(&request->metadata, message->metadata);
    } else if (!strcmp(message->type, "status")) {
        bool is_idle =
            slice_equals(jsontext_member(message->content, "execution_state"), "\"idle\"");
        request->stage = is_idle ? REQUEST_IDLE : REQUEST_BUSY;
    }
    if (request->stage == REQUEST_IDLE && buffer_size(&request->reply)) {
        *link = request->next;
        request->done(request->context);
    } else if (channel == CHANNEL_IOPUB && request->output) {
        request->output(request->context, message);
    }
}

static void deliver(struct client *self, enum channel channel, const struct packet *packet)
{
    struct wire wire;
    if (!transport_parse(self->transport, channel, packet, &wire) ||
        !jsontext_is_object(wire.parts[WIRE_METADATA], JSONTEXT_LENIENT) ||
        !jsontext_is_object(wire.parts[WIRE_CONTENT], JSONTEXT_LENIENT))
        return;
    struct client_message message = {wire.type, wire.parts[WIRE_METADATA], wire.parts[WIRE_CONTENT],
                                     wire.parts + WIRE_CONTENT + 1,
                                     wire.part_count - WIRE_CONTENT - 1};
    uint64_t serial = find_request(self, wire.parts[WIRE_PARENT]);
    if (self->phase == CLIENT_GREETING)
        take_greeting(self, channel, &message);
    else if (serial > self->greetings)
        take_answer(self, channel, serial, &message);
}

/* One message a turn, since its event may free the client. A flood of output holds up no reply. */
static void look(void *context)
{
    static const enum channel order[] = {CHANNEL_CONTROL, CHANNEL_STDIN, CHANNEL_SHELL,
                                         CHANNEL_IOPUB};
    struct client *self = context;
    self->hung_up |= transport_take_hangup(self->transport);
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        CLEANUP(packet_free) struct packet packet;
        if (transport_receive(self->transport, order[i], &packet)) {
            look_soon(self);
            deliver(self, order[i], &packet);
            return;
        }
    }
    if (self->hung_up)
        lose(self, "the kernel has ended");
}

struct client *client_new(struct loop *loop, const char *connection_file, usec_t patience,
                          const struct client_events *events, void *context, struct error *error)
{
    struct client *self = alloc_zeroed(sizeof *self);
    *self = (struct client){
        .loop = loop,
        .events = events,
        .context = context,
        .look = {.callback = look, .context = self},
        .greet = {.callback = greet, .context = self},
        .patience = {.callback = on_patience_over, .context = self},
    };
    CLEANUP(connection_free) struct connection connection;
    if (connection_read(&connection, connection_file, error) < 0 ||
        !(self->transport = transport_connect(loop, &connection, look_soon, self, error))) {
        free(self);
        return NULL;
    }
    loop_start_timer(loop, &self->patience, patience);
    greet(self);
    return self;
}

void client_free(struct client *self)
{
    if (!self)
        return;
    loop_stop_timer(self->loop, &self->look);
    loop_stop_timer(self->loop, &self->greet);
    loop_stop_timer(self->loop, &self->patience);
    transport_close(self->transport);
    buffer_free(&self->info);
    free(self);
}

void client_ask(struct client *self, struct client_request *request, const char *type,
                struct slice metadata, struct slice content)
{
    request->serial = send_message(self, CHANNEL_SHELL, type, metadata, content);
    request->stage = REQUEST_SENT;
    request->next = self->requests;
    self->requests = request;
}

void client_tell(struct client *self, const char *type, struct slice content)
{
    send_message(self, CHANNEL_SHELL, type, SLICE("{}"), content);
}

void client_interrupt(struct client *self)
{
    send_message(self, CHANNEL_CONTROL, "interrupt_request", SLICE("{}"), SLICE("{}"));
}
