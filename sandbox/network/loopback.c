#include "sandbox/network/loopback.h"

#include "common/os/fd_passing.h"

#include <linux/capability.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CHANNEL_FD = 3 };

static bool settle_in(int listener, int channel, const struct idmap *ids)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    int network = ioctl(listener, SIOCGSKNS);
    return setns(ioctl(network, NS_GET_USERNS), CLONE_NEWUSER) == 0 &&
           setns(network, CLONE_NEWNET) == 0 && idmap_assume(ids, ERROR_IGNORED) == 0 &&
           syscall(SYS_capset, &header, none) == 0 && dup2(channel, CHANNEL_FD) >= 0 &&
           close_range(CHANNEL_FD + 1, ~0U, 0) == 0;
}

static int dial(void *context, const union address *address)
{
    (void)context;
    return address_connect(socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0), address);
}

pid_t loopback_start(int channel, int member, const struct idmap *ids)
{
    pid_t pid = fork();
    if (pid)
        return pid;
    /* It ends with the channel, and so with the launcher and the proxy. */
    for (bool is_open = settle_in(member, channel, ids); is_open;)
        is_open = loopback_serve(CHANNEL_FD, dial, NULL);
    _exit(EXIT_SUCCESS);
}

bool loopback_serve(int channel, int (*connect_to)(void *context, const union address *),
                    void *context)
{
    union address address;
    if (read(channel, &address, sizeof address) != sizeof address)
        return false;
    AUTO_CLOSE int fd = connect_to(context, &address);
    return fd_passing_send(channel, (struct slice){(const char *)&address, sizeof address},
                           &(struct fd_passing){{fd}, fd < 0 ? 0 : 1}) == 0;
}

static int connect_inside(int channel, const char *host, uint16_t port)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    union address address = address_of(host, port);
    struct slice request = {(const char *)&address, sizeof address};
    AUTO_BUFFER echo = {0};
    AUTO_FD_PASSING passed = {0};
    pthread_mutex_lock(&turn);
    bool is_open = send(channel, request.data, request.size, MSG_NOSIGNAL) > 0;
    /* A proxy that has died may have left an answer. */
    while (is_open && !slice_is_same(buffer_slice(&echo), request)) {
        buffer_clear(&echo);
        fd_passing_close(&passed);
        is_open = fd_passing_receive(channel, request.size, &echo, &passed);
    }
    pthread_mutex_unlock(&turn);
    return is_open && passed.count ? take_fd(&passed.fds[0]) : -1;
}

int loopback_connect(int channel, const struct endpoint *wanted)
{
    if (!endpoint_is_loopback(wanted))
        return -1;
    if (strcmp(wanted->host, "localhost") != 0)
        return connect_inside(channel, wanted->host, wanted->port);
    int fd = connect_inside(channel, "127.0.0.1", wanted->port);
    return fd >= 0 ? fd : connect_inside(channel, "::1", wanted->port);
}
