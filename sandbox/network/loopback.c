#include "sandbox/network/loopback.h"

#include "common/os/fd_passing.h"

#include <arpa/inet.h>
#include <linux/capability.h>
#include <linux/nsfs.h>
#include <linux/sockios.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CHANNEL_FD = 3 };

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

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

/* It ends with the channel, and so with the launcher and the proxy. */
static void make_sockets(void)
{
    for (int family; read(CHANNEL_FD, &family, sizeof family) == sizeof family;) {
        AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
        if (fd_passing_send(CHANNEL_FD, SLICE("."), &(struct fd_passing){{fd}, fd < 0 ? 0 : 1}) < 0)
            return;
    }
}

int loopback_start(struct loopback *self, int listener, const struct idmap *ids,
                   struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot create a socket pair");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(error, "cannot start the proxy's helper");
    if (pid == 0) {
        if (settle_in(listener, theirs, ids))
            make_sockets();
        _exit(EXIT_SUCCESS);
    }
    *self = (struct loopback){pid, take_fd(&ours)};
    return 0;
}

static int fetch_socket(int channel, int family)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    AUTO_BUFFER byte = {0};
    AUTO_FD_PASSING passed = {0};
    pthread_mutex_lock(&turn);
    bool answered = write(channel, &family, sizeof family) > 0 &&
                    fd_passing_receive(channel, 1, &byte, &passed);
    pthread_mutex_unlock(&turn);
    return answered && passed.count ? take_fd(&passed.fds[0]) : -1;
}

static int connect_inside(int channel, const char *host, uint16_t port)
{
    union address address = {.six = {.sin6_family = AF_INET6, .sin6_port = htons(port)}};
    if (inet_pton(AF_INET6, host, &address.six.sin6_addr) != 1)
        address.four = (struct sockaddr_in){AF_INET, htons(port), {inet_addr(host)}, {0}};
    AUTO_CLOSE int fd = fetch_socket(channel, address.any.sa_family);
    union address own = {0};
    socklen_t size = sizeof own;
    if (fd < 0 || connect(fd, &address.any, size) < 0 || getsockname(fd, &own.any, &size) < 0)
        return -1;
    /* With no server there, a socket that happens to be given that very port reaches itself. */
    return endpoint_of_address(&own.any).port == port ? -1 : take_fd(&fd);
}

int loopback_connect(const struct loopback *self, const struct endpoint *wanted)
{
    if (!self->pid || !endpoint_is_loopback(wanted))
        return -1;
    if (strcmp(wanted->host, "localhost") != 0)
        return connect_inside(self->channel, wanted->host, wanted->port);
    int fd = connect_inside(self->channel, "127.0.0.1", wanted->port);
    return fd >= 0 ? fd : connect_inside(self->channel, "::1", wanted->port);
}

void loopback_stop(struct loopback *self)
{
    if (!self->pid)
        return;
    kill(self->pid, SIGKILL);
    waitpid(self->pid, NULL, 0);
    close(self->channel);
    *self = (struct loopback){0};
}
