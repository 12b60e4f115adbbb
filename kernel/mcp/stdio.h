/* Standard input and output on the event loop. While much is unwritten, nothing is read. */
#pragma once

#include "common/buffer.h"
#include "common/os/loop.h"

struct stdio {
    struct loop *loop;
    /* These come from the event loop. No bytes are the end of the input. */
    void (*on_input)(void *context, struct slice bytes);
    void (*on_drained)(void *context); /* it is not congested any more */
    void (*on_broken)(void *context);  /* nobody reads the output */
    void *context;
    /* Its own. */
    bool reading;
    bool is_file; /* the input, which epoll then refuses */
    struct watch in, out;
    struct timer read_soon, write_soon;
    struct buffer unwritten;
};

void stdio_open(struct stdio *self);
void stdio_set_reading(struct stdio *self, bool reading);
/* Returns the buffer to append output to, before the loop's next turn. */
struct buffer *stdio_output(struct stdio *self);
bool stdio_is_congested(const struct stdio *self);
/* Writes the rest, for as long as the reader keeps taking it. */
void stdio_close(struct stdio *self);
