#include "common/os/fd_passing.h"

#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(FD_PASSING_MAX * sizeof(int))];
};

int fd_passing_send(int socket, struct slice bytes, const struct fd_passing *passed)
{
    size_t size = passed->count * sizeof(int);
    union control control = {.room = ""};
    control.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), passed->fds, size);
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)bytes.data, bytes.size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = size ? CMSG_SPACE(size) : 0};
    return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

bool fd_passing_receive(int socket, size_t limit, struct buffer *bytes, struct fd_passing *passed)
{
    AUTO_FREE char *room = alloc_resize(NULL, limit, 1);
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){room, limit},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    passed->count = 0;
    if (size <= 0)
        return false;
    if (message.msg_controllen) {
        passed->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(passed->fds, CMSG_DATA(&control.header), passed->count * sizeof(int));
    }
    buffer_append(bytes, (struct slice){room, (size_t)size});
    return !(message.msg_flags & (MSG_CTRUNC | MSG_TRUNC));
}

void fd_passing_close(struct fd_passing *self)
{
    while (self->count)
        alloc_close_at(&self->fds[--self->count]);
}
