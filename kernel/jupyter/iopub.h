/*
 * What the kernel broadcasts, in order. It merges stream writes and bounds what slow clients leave
 * unread: first the code has to wait, and then a stalled client is hung up on. If no other
 * reads, output is dropped with a note instead, but never a `status`.
 */
#pragma once

#include "kernel/transport/transport.h"
#include "kernel/worker/decode.h"

struct iopub;

/* `pause` asks for the source of output to stop, or to go on. */
struct iopub *iopub_new(struct loop *loop, struct transport *transport,
                        const struct connection *connection,
                        void (*pause)(void *context, bool paused), void *context);
void iopub_free(struct iopub *self);

/* Welcomes a new subscriber, if one waits. */
bool iopub_poll(struct iopub *self);

/* In all of these, `parent` is the header of the request that the message belongs to. */

/* For the kernel's own messages. */
void iopub_announce(struct iopub *self, struct slice parent, const char *type,
                    struct slice content);
void iopub_status(struct iopub *self, struct slice parent, const char *state);
/* For the code's. */
void iopub_publish(struct iopub *self, struct slice parent, const struct publication *publication);
void iopub_write(struct iopub *self, struct slice parent, bool is_stderr, struct slice bytes);
/* Sends the stream text that is being held for merging. */
void iopub_flush(struct iopub *self);
