#include "kernel/jupyter/transport.h"

#include "common/frame.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <zmq.h>

#define LINGER_MS 1000
/* libzmq hangs up on a peer that announces a larger frame, before any check of its signature. */
#define MAX_FRAME_SIZE (1024 * MIB)
/* A subscriber whose buffers stay full for this long is disconnected, which frees its backlog. */
#define STALLED_SUBSCRIBER_MS (10 * 60 * 1000)
/* What libzmq and malloc spend on a queued frame, roughly. */
#define FRAME_OVERHEAD 128

struct transport {
    struct loop *loop;
    void *zmq;
    void *sockets[CHANNEL_COUNT];
    struct watch watches[CHANNEL_HEARTBEAT];
    pthread_t heartbeat;
    bool beating;
    struct signer *signer;
    struct wire_author author;
    atomic_size_t backlog;
};

/* A frame of IOPub, which counts towards the backlog until its last subscriber has it. */
struct counted_frame {
    atomic_size_t *backlog;
    size_t cost;
    char bytes[];
};

static const int SOCKET_TYPES[CHANNEL_COUNT] = {ZMQ_ROUTER, ZMQ_ROUTER, ZMQ_ROUTER, ZMQ_XPUB,
                                                ZMQ_ROUTER};

#define ON(channel) (1U << CHANNEL_##channel)
#define REQUESTS (ON(SHELL) | ON(CONTROL) | ON(STDIN))

static const struct {
    unsigned channels;
    int option, value;
} OPTIONS[] = {
    {REQUESTS | ON(IOPUB), ZMQ_LINGER, LINGER_MS},
    {ON(HEARTBEAT), ZMQ_LINGER, 0},
    /* At its high-water mark libzmq drops messages silently, `idle` too. iopub.c has the bound. */
    {REQUESTS | ON(IOPUB), ZMQ_SNDHWM, 0},
    /* A client that reconnects keeps its identity. */
    {REQUESTS, ZMQ_ROUTER_HANDOVER, 1},
    {ON(STDIN), ZMQ_ROUTER_MANDATORY, 1},
    /* So that a second subscriber to the same topic is seen, and welcomed. */
    {ON(IOPUB), ZMQ_XPUB_VERBOSE, 1},
    {ON(IOPUB), ZMQ_TCP_MAXRT, STALLED_SUBSCRIBER_MS},
};

static int set_int(void *socket, int option, int value)
{
    return zmq_setsockopt(socket, option, &value, sizeof value);
}

static int configure(void *socket, enum channel channel, const struct connection *connection,
                     struct error *error)
{
    const int64_t max_size = MAX_FRAME_SIZE;
    int result = zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &max_size, sizeof max_size);
    for (size_t i = 0; result == 0 && i < COUNT_OF(OPTIONS); i++)
        if (OPTIONS[i].channels & (1U << channel))
            result = set_int(socket, OPTIONS[i].option, OPTIONS[i].value);
    if (result == 0 && !strncmp(connection->endpoints[channel], "tcp:", 4) &&
        strchr(connection->endpoints[channel] + 4, ':') !=
            strrchr(connection->endpoints[channel], ':'))
        result = set_int(socket, ZMQ_IPV6, 1);
    if (result < 0)
        return error_errno(error, "cannot set up the %s socket", CHANNEL_NAMES[channel]);
    const char *secret = connection->curve_secret;
    if (secret && (set_int(socket, ZMQ_CURVE_SERVER, 1) < 0 ||
                   zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, secret, strlen(secret) + 1) < 0))
        return error_set(error, zmq_has("curve") ? "\"curve_secretkey\" is not a Z85 key"
                                                 : "this libzmq was built without CurveZMQ");
    return 0;
}

/* The watches only wake the loop. */
static void on_edge(void *context)
{
    (void)context;
}

static int open_socket(struct transport *self, enum channel channel,
                       const struct connection *connection, struct error *error)
{
    void *socket = self->sockets[channel] = zmq_socket(self->zmq, SOCKET_TYPES[channel]);
    if (!socket)
        return error_errno(error, "cannot create the %s socket", CHANNEL_NAMES[channel]);
    if (configure(socket, channel, connection, error) < 0)
        return -EINVAL;
    if (zmq_bind(socket, connection->endpoints[channel]) < 0)
        return error_errno(error, "cannot bind the %s socket to %s", CHANNEL_NAMES[channel],
                           connection->endpoints[channel]);
    if (channel == CHANNEL_HEARTBEAT)
        return 0;
    int fd = -1;
    size_t size = sizeof fd;
    zmq_getsockopt(socket, ZMQ_FD, &fd, &size);
    self->watches[channel] = (struct watch){.callback = on_edge};
    loop_watch(self->loop, &self->watches[channel], fd, EPOLLIN | EPOLLET);
    return 0;
}

static void *echo_heartbeats(void *socket)
{
    zmq_proxy(socket, socket, NULL);
    return NULL;
}

static int start(struct transport *self, const struct connection *connection, struct error *error)
{
    self->signer = signer_new(connection->key, connection->digest, error);
    if (!self->signer)
        return -EINVAL;
    self->zmq = zmq_ctx_new();
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        if (open_socket(self, channel, connection, error) < 0)
            return -EINVAL;
    errno =
        pthread_create(&self->heartbeat, NULL, echo_heartbeats, self->sockets[CHANNEL_HEARTBEAT]);
    self->beating = errno == 0;
    return self->beating ? 0 : error_errno(error, "cannot start the heartbeat");
}

struct transport *transport_open(struct loop *loop, const struct connection *connection,
                                 struct error *error)
{
    struct transport *self = alloc_zeroed(sizeof *self);
    self->loop = loop;
    wire_author_init(&self->author);
    if (start(self, connection, error) == 0)
        return self;
    transport_close(self);
    return NULL;
}

void transport_close(struct transport *transport)
{
    if (!transport)
        return;
    for (size_t i = 0; i < COUNT_OF(transport->watches); i++)
        loop_watch(transport->loop, &transport->watches[i], transport->watches[i].fd, 0);
    if (transport->beating) {
        zmq_ctx_shutdown(transport->zmq);
        pthread_join(transport->heartbeat, NULL);
    }
    for (size_t i = 0; i < CHANNEL_COUNT && transport->sockets[i]; i++)
        zmq_close(transport->sockets[i]);
    if (transport->zmq)
        zmq_ctx_term(transport->zmq);
    signer_free(transport->signer);
    free(transport);
}

const struct wire_author *transport_author(const struct transport *transport)
{
    return &transport->author;
}

static void keep_frame(struct packet *packet, zmq_msg_t *frame)
{
    const size_t envelope = WIRE_MAX_ROUTES + 2 + SIGNED_PARTS;
    packet->size += zmq_msg_size(frame);
    packet->oversized |=
        packet->size > TRANSPORT_MAX_MESSAGE_SIZE || packet->count == TRANSPORT_MAX_FRAMES;
    if (packet->oversized && packet->count >= envelope)
        return;
    /* libzmq documents no way to move its messages but zmq_msg_move, so each has its own place. */
    zmq_msg_t *kept = alloc_zeroed(sizeof *kept);
    zmq_msg_init(kept);
    zmq_msg_move(kept, frame);
    packet->storage = alloc_grow(packet->storage, packet->count, sizeof(zmq_msg_t *));
    packet->frames = alloc_grow(packet->frames, packet->count, sizeof *packet->frames);
    ((zmq_msg_t **)packet->storage)[packet->count] = kept;
    packet->frames[packet->count++] = (struct slice){zmq_msg_data(kept), zmq_msg_size(kept)};
}

bool transport_receive(struct transport *transport, enum channel channel, struct packet *packet)
{
    *packet = (struct packet){0};
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    for (bool more = true;
         more && zmq_msg_recv(&frame, transport->sockets[channel], ZMQ_DONTWAIT) >= 0;) {
        more = zmq_msg_more(&frame);
        keep_frame(packet, &frame);
    }
    zmq_msg_close(&frame);
    return packet->count > 0;
}

bool transport_parse(struct transport *transport, enum channel channel, const struct packet *packet,
                     struct wire *wire)
{
    struct error error;
    if (wire_parse(wire, packet->frames, packet->count, transport->signer, &error) == 0)
        return true;
    log_line("dropped a message on %s: %s", CHANNEL_NAMES[channel], error.text);
    return false;
}

void packet_free(struct packet *packet)
{
    zmq_msg_t **kept = packet->storage;
    for (size_t i = 0; i < packet->count; i++) {
        zmq_msg_close(kept[i]);
        free(kept[i]);
    }
    free(packet->storage);
    free(packet->frames);
    *packet = (struct packet){0};
}

/* This runs on libzmq's I/O thread. */
static void release_frame(void *bytes, void *hint)
{
    struct counted_frame *frame = hint;
    (void)bytes;
    atomic_fetch_sub(frame->backlog, frame->cost);
    free(frame);
}

static bool send_frame(struct transport *self, enum channel channel, struct slice bytes, bool more)
{
    int flags = ZMQ_DONTWAIT | (more ? ZMQ_SNDMORE : 0);
    if (channel != CHANNEL_IOPUB)
        return zmq_send(self->sockets[channel], bytes.data, bytes.size, flags) >= 0;
    struct counted_frame *counted = alloc_resize(NULL, sizeof *counted + bytes.size, 1);
    counted->backlog = &self->backlog;
    counted->cost = bytes.size + FRAME_OVERHEAD;
    memcpy(counted->bytes, bytes.data, bytes.size);
    atomic_fetch_add(&self->backlog, counted->cost);
    zmq_msg_t frame;
    zmq_msg_init_data(&frame, counted->bytes, bytes.size, release_frame, counted);
    if (zmq_msg_send(&frame, self->sockets[channel], flags) < 0)
        zmq_msg_close(&frame);
    return true;
}

bool transport_send(struct transport *transport, enum channel channel,
                    const struct outgoing *message)
{
    AUTO_BUFFER struct buffer header = {0};
    wire_append_header(&transport->author, message->type, &header);
    struct slice parts[] = {buffer_slice(&header), message->parent, message->metadata,
                            message->content};
    struct signature signature = signer_sign(transport->signer, parts);

    for (size_t i = 0; i < message->route_count; i++)
        if (!send_frame(transport, channel, message->routes[i], true))
            return false;
    send_frame(transport, channel, SLICE(WIRE_DELIMITER), true);
    send_frame(transport, channel, slice_of(signature.hex), true);
    struct slice buffers = message->buffers;
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        send_frame(transport, channel, parts[i], i + 1 < SIGNED_PARTS || buffers.size);
    for (struct slice part; frame_take_part(&buffers, &part);)
        send_frame(transport, channel, part, buffers.size);
    return true;
}

size_t transport_backlog(const struct transport *transport)
{
    return atomic_load(&transport->backlog);
}
