#include "common/os/fd_passing.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(RIGHTS_MAX * sizeof(int))];
};

int rights_send(int socket, struct slice bytes, const struct rights *rights)
{
    size_t size = rights->count * sizeof(int);
    union control control = {.room = ""};
    control.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&control.header), rights->fds, size);
    struct msghdr message = {.msg_iov = &(struct iovec){(char *)bytes.data, bytes.size},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = size ? CMSG_SPACE(size) : 0};
    return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

bool rights_receive(int socket, size_t limit, struct buffer *bytes, struct rights *rights)
{
    AUTO_FREE char *room = alloc_resize(NULL, limit, 1);
    union control control;
    struct msghdr message = {.msg_iov = &(struct iovec){room, limit},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    rights->count = 0;
    if (size <= 0)
        return false;
    if (message.msg_controllen) {
        rights->count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(rights->fds, CMSG_DATA(&control.header), rights->count * sizeof(int));
    }
    buffer_append(bytes, (struct slice){room, (size_t)size});
    return !(message.msg_flags & (MSG_CTRUNC | MSG_TRUNC));
}

void rights_close(struct rights *rights)
{
    while (rights->count)
        alloc_close_at(&rights->fds[--rights->count]);
}
