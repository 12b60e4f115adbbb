#include "kernel/mcp/stdio.h"

#include <limits.h>
#include <poll.h>
#include <sys/epoll.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
#define CONGESTION (4 * MIB)
#define CLOSE_PATIENCE_MS 500

bool stdio_is_congested(const struct stdio *self)
{
    return buffer_size(&self->unwritten) >= CONGESTION;
}

static void watch_input(struct stdio *self)
{
    bool wanted = self->reading && !stdio_is_congested(self);
    if (!self->is_file)
        loop_watch(self->loop, &self->in, STDIN_FILENO, wanted ? EPOLLIN : 0);
    else if (wanted)
        loop_start_timer(self->loop, &self->read_soon, MSEC);
    else
        loop_stop_timer(self->loop, &self->read_soon);
}

static void read_some(void *context)
{
    struct stdio *self = context;
    AUTO_BUFFER bytes = {0};
    ssize_t count = buffer_read(&bytes, STDIN_FILENO, READ_SIZE);
    if (count == -EAGAIN)
        return;
    self->reading = count > 0;
    self->on_input(self->context, buffer_slice(&bytes));
    watch_input(self);
}

/*
 * O_NONBLOCK would also change the descriptor for the programs that share it. A write of PIPE_BUF
 * that poll has admitted does not block either. Returns false if the output is broken.
 */
static bool flush(struct stdio *self, int patience_ms)
{
    while (buffer_size(&self->unwritten) &&
           poll(&(struct pollfd){STDOUT_FILENO, POLLOUT, 0}, 1, patience_ms) > 0) {
        struct slice piece = slice_head(buffer_slice(&self->unwritten), PIPE_BUF);
        ssize_t count = write(STDOUT_FILENO, piece.data, piece.size);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR;
        buffer_consume(&self->unwritten, (size_t)count);
    }
    return true;
}

static void write_some(void *context)
{
    struct stdio *self = context;
    bool was_congested = stdio_is_congested(self);
    bool broken = !flush(self, 0);
    if (broken)
        buffer_clear(&self->unwritten);
    loop_watch(self->loop, &self->out, STDOUT_FILENO, buffer_size(&self->unwritten) ? EPOLLOUT : 0);
    watch_input(self);
    if (broken)
        self->on_broken(self->context);
    else if (was_congested && !stdio_is_congested(self))
        self->on_drained(self->context);
}

void stdio_open(struct stdio *self)
{
    self->is_file = !loop_can_watch(STDIN_FILENO);
    self->in = (struct watch){.callback = read_some, .context = self};
    self->out = (struct watch){.callback = write_some, .context = self};
    self->read_soon = (struct timer){.callback = read_some, .context = self};
    self->write_soon = (struct timer){.callback = write_some, .context = self};
}

void stdio_set_reading(struct stdio *self, bool reading)
{
    self->reading = reading;
    watch_input(self);
}

struct buffer *stdio_output(struct stdio *self)
{
    if (!self->write_soon.running)
        loop_start_timer(self->loop, &self->write_soon, 0);
    return &self->unwritten;
}

void stdio_close(struct stdio *self)
{
    stdio_set_reading(self, false);
    loop_watch(self->loop, &self->out, STDOUT_FILENO, 0);
    loop_stop_timer(self->loop, &self->write_soon);
    flush(self, CLOSE_PATIENCE_MS);
    buffer_free(&self->unwritten);
}
