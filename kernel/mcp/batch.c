#include "kernel/mcp/batch.h"

struct batch {
    struct stdio *stdio;
    struct buffer lines;
    size_t holders;
};

struct batch *batch_new(struct stdio *stdio)
{
    struct batch *self = alloc_zeroed(sizeof *self);
    *self = (struct batch){stdio, .holders = 1};
    return self;
}

struct batch *batch_hold(struct batch *self)
{
    if (self)
        self->holders++;
    return self;
}

void batch_release(struct batch *self)
{
    if (!self || --self->holders)
        return;
    const char *separator = "[";
    for (struct slice rest = buffer_slice(&self->lines), line; slice_take_line(&rest, &line);
         separator = ",")
        buffer_printf(stdio_output(self->stdio), "%s%.*s%s", separator, SLICE_ARGS(line),
                      rest.size ? "" : "]\n");
    buffer_free(&self->lines);
    free(self);
}

struct buffer *batch_output(struct batch *self, struct stdio *stdio)
{
    return self ? &self->lines : stdio_output(stdio);
}
