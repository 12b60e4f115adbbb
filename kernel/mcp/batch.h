/* The replies to the messages of one line, which go out together once the last is there. */
#pragma once

#include "kernel/mcp/stdio.h"

#define BATCH_MAX_MESSAGES 100

struct batch;

/* Each holder releases it. All of these take NULL, for a message that has come alone. */
struct batch *batch_new(struct stdio *stdio);
struct batch *batch_hold(struct batch *self);
void batch_release(struct batch *self);
/* Where the line of a reply is to be appended. */
struct buffer *batch_output(struct batch *self, struct stdio *stdio);
