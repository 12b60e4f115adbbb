/* A socket that carries frames both ways on the event loop, and never blocks. */
#pragma once

#include "common/frame.h"
#include "common/os/loop.h"

struct frame_socket {
    /* The frame is valid until this returns. It may close the link, but not free or reopen it. */
    void (*on_frame)(void *context, const struct frame *frame);
    /* The peer ended the link: `code` is 0, or -EMSGSIZE for an oversized frame. */
    void (*on_end)(void *context, int code);
    void *context;
    /* The link's own. */
    struct loop *loop; /* NULL while closed */
    int fd;
    bool paused;
    struct watch watch;
    struct buffer in, out;
};

/* Takes over `fd`. */
void frame_socket_open(struct frame_socket *link, struct loop *loop, int fd);
bool frame_socket_is_open(const struct frame_socket *link);
/* Does nothing on a closed link. */
void frame_socket_send(struct frame_socket *link, uint32_t type, uint32_t request,
                       struct slice payload);
size_t frame_socket_count_unsent(const struct frame_socket *link);
/* Waits until all has been sent, for a process that is about to exit. */
void frame_socket_drain(struct frame_socket *link);
/* Stops reading, so that the peer has to wait. */
void frame_socket_pause(struct frame_socket *link, bool paused);
void frame_socket_close(struct frame_socket *link);
void frame_socket_free(struct frame_socket *link);
