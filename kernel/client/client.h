/* The client's side of the protocol, for a kernel that is running or about to. */
#pragma once

#include "common/buffer.h"
#include "common/os/loop.h"
#include "kernel/transport/connection.h"

/* It is signed, and its parts are JSON objects. They last for the event. */
struct client_message {
    const char *type;
    struct slice metadata, content;
    const struct slice *buffers;
    size_t buffer_count;
};

/* They come from the event loop. The client may be freed in any of them. */
struct client_events {
    /* Once, when IOPub is connected too. `info` is the content of a kernel_info_reply. */
    void (*ready)(void *context, struct slice info);
    /* What a request publishes once it is done, as from a thread. It may be NULL. */
    void (*late_output)(void *context, const struct client_message *message);
    /* The last event: the kernel has ended, or has not answered in time. */
    void (*lost)(void *context, const char *cause);
};

/* It has to last until `done`, or as long as the client. Whoever frees it frees its buffers. */
struct client_request {
    /* Set by the caller. `output` gets all that it publishes, its status too, and may be NULL. */
    void (*output)(void *context, const struct client_message *message);
    /* Once it has both its reply and its `idle`. */
    void (*done)(void *context);
    void *context;

    /* It may wait behind another client's before the kernel is busy with it. */
    enum { REQUEST_UNSENT, REQUEST_SENT, REQUEST_BUSY, REQUEST_IDLE } stage;
    struct buffer reply, metadata; /* empty until it has been answered */
    /* The client's own. */
    uint64_t serial;
    struct client_request *next;
};

struct client;

/* The kernel has `patience` to become ready. */
struct client *client_new(struct loop *loop, const char *connection_file, usec_t patience,
                          const struct client_events *events, void *context, struct error *error);
void client_free(struct client *self);
/* None of these blocks. `metadata` and `content` are JSON objects. */
void client_ask(struct client *self, struct client_request *request, const char *type,
                struct slice metadata, struct slice content);
/* For a message that has no reply. */
void client_tell(struct client *self, const char *type, struct slice content);
void client_interrupt(struct client *self);
