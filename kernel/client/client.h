/* The client's side of the protocol, for a kernel that is running or about to. */
#pragma once

#include "common/buffer.h"
#include "common/os/loop.h"
#include "kernel/transport/connection.h"

/* It is signed, and its parts are JSON objects. They last for the event. */
struct client_message {
    enum channel channel;
    const char *type;
    uint64_t request; /* its parent as client_send gave it; 0 if that is another client's */
    struct slice metadata, content;
    const struct slice *buffers;
    size_t buffer_count;
};

/* They come from the event loop. The client may be freed in any of them. */
struct client_events {
    /* Once, when IOPub is connected too. `info` is the content of a kernel_info_reply. */
    void (*ready)(void *context, struct slice info);
    void (*message)(void *context, const struct client_message *message);
    /* The last event: the kernel has ended, or has not answered in time. */
    void (*lost)(void *context, const char *cause);
};

struct client;

/* The kernel has `patience` to become ready. */
struct client *client_new(struct loop *loop, const char *connection_file, usec_t patience,
                          const struct client_events *events, void *context, struct error *error);
void client_free(struct client *client);
/* Never blocks. `metadata` and `content` are JSON objects. Returns a number that is not 0. */
uint64_t client_send(struct client *client, enum channel channel, const char *type,
                     struct slice metadata, struct slice content);
