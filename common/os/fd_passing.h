/* Messages with descriptors, over a Unix socket that keeps their bounds. */
#pragma once

#include "common/buffer.h"

#define RIGHTS_MAX 64

struct rights {
    int fds[RIGHTS_MAX];
    size_t count;
};

#define AUTO_RIGHTS CLEANUP(rights_close)

/* `bytes` is not empty. The descriptors stay the caller's. Returns 0, or -1 with errno set. */
int rights_send(int socket, struct slice bytes, const struct rights *rights);
/* Appends a message of at most `limit` bytes. Returns false at the end, or if it is not whole. */
bool rights_receive(int socket, size_t limit, struct buffer *bytes, struct rights *rights);
void rights_close(struct rights *rights);
