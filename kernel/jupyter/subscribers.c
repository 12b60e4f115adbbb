#include "kernel/jupyter/subscribers.h"

#include "common/os/path.h"
#include "sandbox/network/endpoint.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/un.h>

static bool is_subscriber(int fd, const struct connection *connection)
{
    union {
        struct sockaddr any;
        struct sockaddr_un local;
        struct sockaddr_storage room;
    } address = {0};
    socklen_t size = sizeof address;
    int listens = 1;
    getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens});
    if (listens || getsockname(fd, &address.any, &size) < 0)
        return false;
    struct slice path = slice_of(connection->endpoints[CHANNEL_IOPUB]);
    if (slice_skip(&path, "ipc://"))
        return address.any.sa_family == AF_UNIX && slice_equals(path, address.local.sun_path);
    return address.any.sa_family != AF_UNIX &&
           endpoint_of_address(&address.any).port == connection->ports[CHANNEL_IOPUB];
}

/* Returns how many read, and hangs up on the others if it is to. */
static size_t visit(const struct connection *connection, bool hangs_up, size_t *stalled)
{
    AUTO_STRLIST numbers = path_list(AT_FDCWD, "/proc/self/fd");
    size_t reading = 0;
    for (size_t i = 0; i < numbers.count; i++) {
        /* A duplicate, since libzmq's thread may close the number and use it again. */
        AUTO_CLOSE int fd = fcntl((int)strtol(numbers.items[i], NULL, 10), F_DUPFD_CLOEXEC, 0);
        if (!is_subscriber(fd, connection))
            continue;
        bool has_room = poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 0) == 1;
        *(has_room ? &reading : stalled) += 1;
        if (hangs_up && !has_room)
            shutdown(fd, SHUT_RDWR);
    }
    return reading;
}

bool subscribers_drop_stalled(const struct connection *connection)
{
    size_t stalled = 0;
    return visit(connection, false, &stalled) && stalled && visit(connection, true, &stalled);
}
