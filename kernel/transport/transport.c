#include "kernel/transport/transport.h"

#include "common/frame.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <zmq.h>

#define LINGER_MS 1000
#define RECONNECT_MS 10
#define CURVE_KEY_SIZE 41 /* as Z85, with its NUL */
#define MONITOR "inproc://monitor"
/* libzmq hangs up on a peer that announces a larger frame, before any check of its signature. */
#define MAX_FRAME_SIZE (1024 * MIB)
/* A subscriber whose buffers stay full for this long is disconnected, which frees its backlog. */
#define STALLED_SUBSCRIBER_MS (10 * 60 * 1000)
/* What libzmq and malloc spend on a queued frame, roughly. */
#define FRAME_OVERHEAD 128

struct transport {
    struct loop *loop;
    void *zmq;
    void *sockets[CHANNEL_COUNT]; /* in a client, the heartbeat's is the monitor of control */
    struct watch watches[CHANNEL_COUNT];
    /* In a kernel: found empty, and neither used nor woken since. Each look is two system calls. */
    bool is_settled[CHANNEL_COUNT];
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

static bool is_ipv6(const char *endpoint)
{
    return !strncmp(endpoint, "tcp:", 4) && strchr(endpoint + 4, ':') != strrchr(endpoint, ':');
}

static int configure(void *socket, enum channel channel, const struct connection *connection,
                     struct error *error)
{
    const int64_t max_size = MAX_FRAME_SIZE;
    int result = zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &max_size, sizeof max_size);
    for (size_t i = 0; result == 0 && i < COUNT_OF(OPTIONS); i++)
        if (OPTIONS[i].channels & (1U << channel))
            result = set_int(socket, OPTIONS[i].option, OPTIONS[i].value);
    if (result == 0 && is_ipv6(connection->endpoints[channel]))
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

static void watch_socket(struct transport *self, enum channel channel, loop_callback *on_edge,
                         void *context)
{
    int fd = -1;
    size_t size = sizeof fd;
    zmq_getsockopt(self->sockets[channel], ZMQ_FD, &fd, &size);
    self->watches[channel] = (struct watch){.callback = on_edge, .context = context};
    loop_watch(self->loop, &self->watches[channel], fd, EPOLLIN | EPOLLET);
}

/* A kernel's watches only wake the loop. */
static void wake(void *is_settled)
{
    *(bool *)is_settled = false;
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
    if (channel != CHANNEL_HEARTBEAT)
        watch_socket(self, channel, wake, &self->is_settled[channel]);
    return 0;
}

static void *echo_heartbeats(void *socket)
{
    zmq_proxy(socket, socket, NULL);
    return NULL;
}

static int start(struct transport *self, const struct connection *connection, struct error *error)
{
    for (enum channel channel = 0; channel < CHANNEL_COUNT; channel++)
        if (open_socket(self, channel, connection, error) < 0)
            return -EINVAL;
    errno =
        pthread_create(&self->heartbeat, NULL, echo_heartbeats, self->sockets[CHANNEL_HEARTBEAT]);
    self->beating = errno == 0;
    return self->beating ? 0 : error_errno(error, "cannot start the heartbeat");
}

static struct transport *create(struct loop *loop, const struct connection *connection,
                                struct error *error)
{
    struct signer *signer = signer_new(connection->key, connection->digest, error);
    if (!signer)
        return NULL;
    struct transport *self = alloc_zeroed(sizeof *self);
    *self = (struct transport){.loop = loop, .zmq = zmq_ctx_new(), .signer = signer};
    wire_author_init(&self->author);
    return self;
}

struct transport *transport_open(struct loop *loop, const struct connection *connection,
                                 struct error *error)
{
    struct transport *self = create(loop, connection, error);
    if (!self || start(self, connection, error) == 0)
        return self;
    transport_close(self);
    return NULL;
}

static int use_curve(void *socket, const char *kernels_secret)
{
    char kernels[CURVE_KEY_SIZE], public[CURVE_KEY_SIZE], secret[CURVE_KEY_SIZE];
    return zmq_curve_public(kernels, kernels_secret) || zmq_curve_keypair(public, secret) ||
           zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, kernels, sizeof kernels) ||
           zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, public, sizeof public) ||
           zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, secret, sizeof secret);
}

static int connect_socket(struct transport *self, enum channel channel,
                          const struct connection *connection)
{
    const char *endpoint = connection->endpoints[channel];
    void *socket = self->sockets[channel] =
        zmq_socket(self->zmq, channel == CHANNEL_IOPUB ? ZMQ_SUB : ZMQ_DEALER);
    /* Prompts on stdin go to the identity that has asked on shell. */
    return !socket || set_int(socket, ZMQ_LINGER, 0) || set_int(socket, ZMQ_SNDHWM, 0) ||
           set_int(socket, ZMQ_RECONNECT_IVL, RECONNECT_MS) ||
           set_int(socket, ZMQ_IPV6, is_ipv6(endpoint)) ||
           zmq_setsockopt(socket, channel == CHANNEL_IOPUB ? ZMQ_SUBSCRIBE : ZMQ_ROUTING_ID,
                          self->author.session,
                          channel == CHANNEL_IOPUB ? 0 : strlen(self->author.session)) ||
           (connection->curve_secret && use_curve(socket, connection->curve_secret)) ||
           (channel == CHANNEL_CONTROL &&
            zmq_socket_monitor(socket, MONITOR, ZMQ_EVENT_DISCONNECTED)) ||
           zmq_connect(socket, endpoint);
}

struct transport *transport_connect(struct loop *loop, const struct connection *connection,
                                    loop_callback *on_edge, void *context, struct error *error)
{
    struct transport *self = create(loop, connection, error);
    for (enum channel channel = 0; self && channel < CHANNEL_HEARTBEAT; channel++) {
        if (connect_socket(self, channel, connection)) {
            error_errno(error, "cannot connect to %s", connection->endpoints[channel]);
            transport_close(self);
            return NULL;
        }
        watch_socket(self, channel, on_edge, context);
    }
    if (self && (self->sockets[CHANNEL_HEARTBEAT] = zmq_socket(self->zmq, ZMQ_PAIR))) {
        zmq_connect(self->sockets[CHANNEL_HEARTBEAT], MONITOR);
        watch_socket(self, CHANNEL_HEARTBEAT, on_edge, context);
    }
    return self;
}

bool transport_take_hangup(struct transport *self)
{
    struct packet packet;
    bool found = transport_receive(self, CHANNEL_HEARTBEAT, &packet);
    packet_free(&packet);
    return found;
}

void transport_close(struct transport *self)
{
    if (!self)
        return;
    for (size_t i = 0; i < COUNT_OF(self->watches); i++)
        loop_watch(self->loop, &self->watches[i], self->watches[i].fd, 0);
    if (self->sockets[CHANNEL_CONTROL])
        zmq_socket_monitor(self->sockets[CHANNEL_CONTROL], NULL, 0);
    if (self->beating) {
        zmq_ctx_shutdown(self->zmq);
        pthread_join(self->heartbeat, NULL);
    }
    for (size_t i = 0; i < CHANNEL_COUNT && self->sockets[i]; i++)
        zmq_close(self->sockets[i]);
    if (self->zmq)
        zmq_ctx_term(self->zmq);
    signer_free(self->signer);
    free(self);
}

const struct wire_author *transport_author(const struct transport *self)
{
    return &self->author;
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

bool transport_receive(struct transport *self, enum channel channel, struct packet *packet)
{
    *packet = (struct packet){0};
    if (self->is_settled[channel])
        return false;
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    for (bool more = true;
         more && zmq_msg_recv(&frame, self->sockets[channel], ZMQ_DONTWAIT) >= 0;) {
        more = zmq_msg_more(&frame);
        keep_frame(packet, &frame);
    }
    zmq_msg_close(&frame);
    self->is_settled[channel] = self->beating && !packet->count;
    return packet->count > 0;
}

bool transport_parse(struct transport *self, enum channel channel, const struct packet *packet,
                     struct wire *wire)
{
    struct error error;
    if (wire_parse(wire, packet->frames, packet->count, self->signer, &error) == 0)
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

bool transport_send(struct transport *self, enum channel channel, const struct outgoing *message)
{
    AUTO_BUFFER header = {0};
    self->is_settled[channel] = false;
    wire_append_header(&self->author, message->type, &header);
    struct slice parts[] = {buffer_slice(&header), message->parent, message->metadata,
                            message->content};
    struct signature signature = signer_sign(self->signer, parts);

    for (size_t i = 0; i < message->route_count; i++)
        if (!send_frame(self, channel, message->routes[i], true))
            return false;
    send_frame(self, channel, SLICE(WIRE_DELIMITER), true);
    send_frame(self, channel, slice_of(signature.hex), true);
    struct slice buffers = message->buffers;
    for (size_t i = 0; i < SIGNED_PARTS; i++)
        send_frame(self, channel, parts[i], i + 1 < SIGNED_PARTS || buffers.size);
    for (struct slice part; frame_take_part(&buffers, &part);)
        send_frame(self, channel, part, buffers.size);
    return true;
}

size_t transport_backlog(const struct transport *self)
{
    return atomic_load(&self->backlog);
}
