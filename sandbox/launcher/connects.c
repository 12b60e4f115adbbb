#include "sandbox/launcher/connects.h"

#include "sandbox/network/proxy.h"
#include "sandbox/network/tunnel.h"
#include "sandbox/seccomp/notification.h"

#include <sys/pidfd.h>

int connects_listen(void)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    seccomp_rule_add(filter, SCMP_ACT_NOTIFY, SCMP_SYS(connect), 0);
    return notification_listen(filter);
}

/* It is the caller's own socket, which so keeps its options and stays in its namespace. */
static long connect_through_proxy(const struct notification *call, void *wanted)
{
    AUTO_CLOSE int process = pidfd_open((pid_t)notification_read_status(call, "Tgid:", 10), 0);
    AUTO_CLOSE int fd = pidfd_getfd(process, (int)call->arguments[0], 0);
    bool is_six = notification_is_socket(call, (int)call->arguments[0], "TCPv6");
    union address proxy = address_of(is_six ? "::ffff:" PROXY_ADDRESS : PROXY_ADDRESS, PROXY_PORT);
    if (fd < 0 || seccomp_notify_id_valid(call->listener, call->id) < 0)
        return NOTIFICATION_CONTINUE;
    if (connect(fd, &proxy.any, sizeof proxy.six) < 0 && errno != EINPROGRESS)
        return -errno;
    int result = tunnel_open(fd, wanted);
    /* The first completes a connection that did not block, and the second dissolves it. */
    union address last = result == 0 ? proxy : (union address){.any.sa_family = AF_UNSPEC};
    return connect(fd, &last.any, sizeof last.six) < 0 && errno != EISCONN && !result ? -errno
                                                                                      : result;
}

void connects_serve(int listener, const struct strlist *hosts)
{
    struct notification call;
    union address address = {.storage = {0}};
    if (!notification_receive(listener, &call))
        return;
    struct endpoint *wanted = alloc_zeroed(sizeof *wanted);
    size_t size = LESSER((socklen_t)call.arguments[2], sizeof address);
    if (notification_read(&call, call.arguments[1], &address, size) == 0 &&
        tunnel_choose(hosts, &address, wanted) &&
        notification_is_socket(&call, (int)call.arguments[0], "TCP TCPv6")) {
        notification_answer(&call, notification_defer(&call, connect_through_proxy, wanted));
        return;
    }
    free(wanted);
    notification_answer(&call, NOTIFICATION_CONTINUE);
}
