#include "common/os/frame_socket.h"

#include <fcntl.h>
#include <sys/epoll.h>

#define READ_SIZE (256 * KIB)

static void update_watch(struct frame_socket *link)
{
    uint32_t events = (link->paused ? 0 : EPOLLIN) | (buffer_size(&link->out) ? EPOLLOUT : 0);
    loop_watch(link->loop, &link->watch, link->fd, events);
}

static void flush(struct frame_socket *link)
{
    /* A peer that has gone is noticed by reading, after its last frames. */
    if (buffer_write(&link->out, link->fd) < 0)
        buffer_clear(&link->out);
    update_watch(link);
}

static void end(struct frame_socket *link, int code)
{
    frame_socket_close(link);
    link->on_end(link->context, code);
}

static void deliver(struct frame_socket *link)
{
    struct slice bytes = buffer_slice(&link->in);
    struct frame frame;
    int taken = 0;
    while (frame_socket_is_open(link) && (taken = frame_take(&bytes, &frame)) > 0)
        link->on_frame(link->context, &frame);
    buffer_consume(&link->in, buffer_size(&link->in) - bytes.size);
    if (taken < 0)
        end(link, taken);
}

static void on_ready(void *context)
{
    struct frame_socket *link = context;
    flush(link);
    if (link->paused)
        return;
    ssize_t count = buffer_read(&link->in, link->fd, READ_SIZE);
    if (count > 0)
        deliver(link);
    else if (count != -EAGAIN)
        end(link, 0);
}

void frame_socket_open(struct frame_socket *link, struct loop *loop, int fd)
{
    frame_socket_free(link);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    link->loop = loop;
    link->fd = fd;
    link->watch = (struct watch){.callback = on_ready, .context = link};
    update_watch(link);
}

bool frame_socket_is_open(const struct frame_socket *link)
{
    return link->loop != NULL;
}

void frame_socket_send(struct frame_socket *link, uint32_t type, uint32_t request,
                       struct slice payload)
{
    if (!frame_socket_is_open(link))
        return;
    frame_append(&link->out, type, request, payload);
    flush(link);
}

size_t frame_socket_count_unsent(const struct frame_socket *link)
{
    return buffer_size(&link->out);
}

void frame_socket_drain(struct frame_socket *link)
{
    if (!frame_socket_is_open(link))
        return;
    fcntl(link->fd, F_SETFL, 0);
    flush(link);
}

void frame_socket_pause(struct frame_socket *link, bool paused)
{
    link->paused = paused;
    if (frame_socket_is_open(link))
        update_watch(link);
}

void frame_socket_close(struct frame_socket *link)
{
    if (!frame_socket_is_open(link))
        return;
    loop_watch(link->loop, &link->watch, link->fd, 0);
    alloc_close_at(&link->fd);
    link->loop = NULL;
}

void frame_socket_free(struct frame_socket *link)
{
    frame_socket_close(link);
    buffer_free(&link->in);
    buffer_free(&link->out);
}
