/*
 * The ZeroMQ sockets of a kernel or of a client: frames in, signed messages out. A kernel's
 * heartbeat has a thread of its own.
 */
#pragma once

#include "common/os/loop.h"
#include "kernel/transport/connection.h"
#include "kernel/transport/wire.h"

/* A request beyond either is answered with an error. */
#define TRANSPORT_MAX_MESSAGE_SIZE (128 * MIB)
#define TRANSPORT_MAX_FRAMES 65536

struct transport;

/* The frames of one received message. */
struct packet {
    struct slice *frames;
    size_t count;
    size_t size;
    bool oversized; /* then buffers beyond the limits are missing */
    void *storage;
};

struct outgoing {
    const struct slice *routes; /* for IOPub, the topic */
    size_t route_count;
    const char *type;
    struct slice parent, metadata, content; /* JSON objects */
    struct slice buffers;                   /* parts */
};

struct transport *transport_open(struct loop *loop, const struct connection *connection,
                                 struct error *error);
/*
 * The client's end, which has no heartbeat. `on_edge` comes whenever there may be something to
 * receive; sending can swallow that, so look then too.
 */
struct transport *transport_connect(struct loop *loop, const struct connection *connection,
                                    loop_callback *on_edge, void *context, struct error *error);
/* For a client: whether the kernel has hung up since the last call. */
bool transport_take_hangup(struct transport *self);
/* Waits a moment for unsent messages. */
void transport_close(struct transport *self);
const struct wire_author *transport_author(const struct transport *self);

/*
 * Takes a message if one waits. libzmq's descriptors are edge-triggered, so they only wake the
 * loop: call this for each channel before every wait.
 */
bool transport_receive(struct transport *self, enum channel channel, struct packet *packet);
/* Checks a packet. A bad one is logged. */
bool transport_parse(struct transport *self, enum channel channel, const struct packet *packet,
                     struct wire *wire);
void packet_free(struct packet *packet);

/* Never blocks. Returns false only on stdin, if that client is not connected. */
bool transport_send(struct transport *self, enum channel channel, const struct outgoing *message);
/* The bytes that wait for IOPub's slowest subscriber. */
size_t transport_backlog(const struct transport *self);
