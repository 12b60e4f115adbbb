/* A socket that carries frames both ways on the event loop, and never blocks. */
#pragma once

#include "common/frame.h"
#include "common/os/loop.h"

struct link {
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
void link_open(struct link *link, struct loop *loop, int fd);
bool link_is_open(const struct link *link);
/* Does nothing on a closed link. */
void link_send(struct link *link, uint32_t type, uint32_t request, struct slice payload);
/* Waits until all has been sent, for a process that is about to exit. */
void link_drain(struct link *link);
/* Stops reading, so that the peer has to wait. */
void link_pause(struct link *link, bool paused);
void link_close(struct link *link);
void link_free(struct link *link);
