#include "sandbox/handles.h"

#include "sandbox/network/dns.h"
#include "sandbox/network/proxy.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mount.h>

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(HANDLE_COUNT * sizeof(int))];
};

static bool is_wanted(const struct spec *spec, int handle)
{
    return handle >= HANDLE_OVERLAY ? spec_has_overlay(spec)
                                    : handle != HANDLE_PROXY || spec->hosts.count;
}

static int open_socket(int type, const char *host, uint16_t port)
{
    struct sockaddr_in address = {AF_INET, htons(port), {inet_addr(host)}, {0}};
    AUTO_CLOSE int fd = socket(AF_INET, type | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        (type == SOCK_STREAM && listen(fd, SOMAXCONN) < 0))
        return -1;
    return take_fd(&fd);
}

static int open_handle(const struct spec *spec, int handle)
{
    switch (handle) {
    case HANDLE_PROC:
        return open("/proc", O_PATH | O_CLOEXEC);
    case HANDLE_SHM:
        return open("/dev/shm", O_PATH | O_CLOEXEC);
    case HANDLE_DNS:
        return open_socket(SOCK_DGRAM, DNS_ADDRESS, DNS_PORT);
    case HANDLE_PROXY:
        return open_socket(SOCK_STREAM, PROXY_ADDRESS, PROXY_PORT);
    case HANDLE_OVERLAY:
        return open(spec->folder, O_PATH | O_CLOEXEC);
    default:
        return fspick(AT_FDCWD, spec->folder, FSPICK_CLOEXEC);
    }
}

/* The caller is about to run init, which closes them. */
int handles_send(int socket, const struct spec *spec, struct error *error)
{
    int fds[HANDLE_COUNT];
    size_t count = 0;
    for (int handle = 0; handle < HANDLE_COUNT; handle++)
        if (is_wanted(spec, handle) && (fds[count++] = open_handle(spec, handle)) < 0)
            return error_errno(error, "cannot open handle %d on the sandbox", handle);
    union rights rights = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&rights.header), fds, count * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){".", 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    return sendmsg(socket, &message, 0) < 0 ? error_errno(error, "cannot reach the launcher") : 0;
}

int handles_receive(int socket, const struct spec *spec, int handles[HANDLE_COUNT],
                    struct error *error)
{
    union rights rights = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){error->text, sizeof error->text - 1},
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = sizeof rights};
    ssize_t size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (size <= 0 || (message.msg_flags & MSG_CTRUNC))
        return error_set(error, "the sandbox ended while it was being set up");
    error->text[size] = '\0';
    if (!message.msg_controllen)
        return -EIO;
    int fds[HANDLE_COUNT];
    memcpy(fds, CMSG_DATA(&rights.header), sizeof fds);
    for (int handle = 0, count = 0; handle < HANDLE_COUNT; handle++)
        if (is_wanted(spec, handle))
            handles[handle] = fds[count++];
    return 0;
}
