/* Messages with descriptors, over a Unix socket that keeps their bounds. */
#pragma once

#include "common/buffer.h"

#define FD_PASSING_MAX 64

struct fd_passing {
    int fds[FD_PASSING_MAX];
    size_t count;
};

#define AUTO_FD_PASSING CLEANUP(fd_passing_close) struct fd_passing

/* `bytes` is not empty. The descriptors stay the caller's. Returns 0, or -1 with errno set. */
int fd_passing_send(int socket, struct slice bytes, const struct fd_passing *passed);
/* Appends a message of at most `limit` bytes. Returns false at the end, or if it is not whole. */
bool fd_passing_receive(int socket, size_t limit, struct buffer *bytes, struct fd_passing *passed);
void fd_passing_close(struct fd_passing *self);
