#include "sandbox/broker/socket_calls.h"

#include "common/digest.h"
#include "sandbox/broker/edits.h"
#include "sandbox/network/dns.h"
#include "sandbox/network/proxy.h"
#include "sandbox/network/tunnel.h"

#include <arpa/nameser.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define TYPE_MASK 0xF
#define NAME_BYTES 16
#define PATIENCE_SECONDS 2

int socket_calls_trap(scmp_filter_ctx filter)
{
    static const int calls[] = {SCMP_SYS(socket), SCMP_SYS(socketpair), SCMP_SYS(bind),
                                SCMP_SYS(connect), SCMP_SYS(getsockname)};
    int result = 0;
    for (size_t i = 0; result == 0 && i < COUNT_OF(calls); i++)
        result = seccomp_rule_add(filter, SCMP_ACT_NOTIFY, calls[i], 0);
    return result;
}

/* Takes over `fd`, which may be a negative errno. */
static long put_in_place(const struct notification *call, int fd)
{
    AUTO_CLOSE int socket = fd;
    return fd < 0 ? fd : notification_replace(call, (int)call->arguments[0], socket);
}

static long serve_socket(const struct notification *call, bool is_pair)
{
    int family = (int)call->arguments[0];
    int type = (int)call->arguments[1] & TYPE_MASK;
    int flags = (int)call->arguments[1] & SOCK_NONBLOCK;
    if (family == AF_UNIX)
        return type == SOCK_STREAM || (is_pair && type == SOCK_SEQPACKET) ? NOTIFICATION_CONTINUE
                                                                          : -EACCES;
    if (is_pair || (family != AF_INET && family != AF_INET6))
        return -EAFNOSUPPORT;
    if (type != SOCK_STREAM && type != SOCK_DGRAM)
        return -EPERM;
    /* Libraries open one of UDP to learn their address, and expect only `connect` to fail. */
    AUTO_CLOSE int fd = type == SOCK_STREAM
                            ? servers_make_socket(family, flags)
                            : socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0);
    return fd < 0 ? -EAFNOSUPPORT : notification_give(call, fd, call->arguments[1] & SOCK_CLOEXEC);
}

/* Unix sockets */

static int use_unix(int folder, const char *name, int (*use)(int, __CONST_SOCKADDR_ARG, socklen_t))
{
    union address real = {.local.sun_family = AF_UNIX};
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    if (snprintf(real.local.sun_path, sizeof real.local.sun_path, "%s%s%s",
                 view_path_of(folder).text, *name ? "/" : "",
                 name) >= (int)sizeof real.local.sun_path)
        return -ENAMETOOLONG;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (use(fd, &real.any, sizeof real.local) < 0)
        return errno == ENOENT ? -ECONNREFUSED : -errno;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0}, sizeof patience);
    return take_fd(&fd);
}

/* An abstract name stands for a file of the broker's. */
static int use_abstract(const struct view *view, const union address *address, socklen_t size,
                        bool binds)
{
    AUTO_FREE char *path = alloc_format("%s/" VIEW_SOCKETS, view->session_dir);
    AUTO_CLOSE int folder = open(path, O_PATH | O_CLOEXEC);
    AUTO_BUFFER name = {0};
    digest_append(&name, (struct slice){(const char *)address, size}, NAME_BYTES);
    if (binds)
        unlinkat(folder, buffer_string(&name), 0);
    return use_unix(folder, buffer_string(&name), binds ? bind : connect);
}

static int bind_unix(const struct lookup *lookup, const union address *address, socklen_t size)
{
    if (!*address->local.sun_path)
        return use_abstract(lookup->view, address, size, true);
    AUTO_NODE(node);
    int result = lookup_path(lookup, AT_FDCWD, address->local.sun_path, LOOKUP_CREATES, &node);
    if (result != -ENOENT || !node.path)
        return result == 0 ? -EADDRINUSE : result;
    AUTO_CLOSE int parent = edits_make_room(lookup, &node);
    return parent < 0 ? parent : use_unix(parent, basename(node.path), bind);
}

static int connect_unix(const struct lookup *lookup, const union address *address, socklen_t size)
{
    if (!*address->local.sun_path)
        return use_abstract(lookup->view, address, size, false);
    AUTO_NODE(node);
    int result = lookup_path(lookup, AT_FDCWD, address->local.sun_path, LOOKUP_FOLLOWS, &node);
    return result < 0 ? result : node.is_own ? use_unix(node.fd, "", connect) : -ECONNREFUSED;
}

/* TCP */

struct destination {
    int dns;
    uint16_t proxy_port;
    struct endpoint wanted;
};

static long connect_to_proxy(const struct notification *call, void *context)
{
    const struct destination *destination = context;
    union address proxy = address_of(PROXY_ADDRESS, destination->proxy_port);
    AUTO_CLOSE int fd = address_connect(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), &proxy);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = fd < 0                      ? -ECONNREFUSED
                 : *destination->wanted.host ? tunnel_open(fd, &destination->wanted)
                                             : 0;
    return result < 0 ? result : put_in_place(call, take_fd(&fd));
}

/* Over TCP, each message of DNS comes after its size. */
static long pass_on_lookups(const struct notification *call, void *context)
{
    static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
    const struct destination *destination = context;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int ours = ends[0];
    notification_answer(call, put_in_place(call, ends[1]));
    struct {
        uint16_t size;
        unsigned char bytes[2 * NS_PACKETSZ];
    } message;
    while (recv(ours, &message.size, NS_INT16SZ, MSG_WAITALL) == NS_INT16SZ) {
        ssize_t size = ntohs(message.size);
        if (size < NS_HFIXEDSZ || size > NS_PACKETSZ ||
            recv(ours, message.bytes, (size_t)size, MSG_WAITALL) != size)
            break;
        message.bytes[2] &= 0x7F; /* as a query, which always gets an answer */
        pthread_mutex_lock(&turn);
        size = send(destination->dns, message.bytes, (size_t)size, MSG_NOSIGNAL) < 0
                   ? -1
                   : recv(destination->dns, message.bytes, sizeof message.bytes, 0);
        pthread_mutex_unlock(&turn);
        message.size = htons((uint16_t)size);
        if (size <= 0 || send(ours, &message, NS_INT16SZ + (size_t)size, MSG_NOSIGNAL) < 0)
            break;
    }
    return NOTIFICATION_ANSWERED;
}

static bool is_local(const struct endpoint *endpoint)
{
    return endpoint_is_loopback(endpoint) ||
           slice_is_among(slice_of(endpoint->host), "0.0.0.0 :: ::ffff:127.0.0.1");
}

static long connect_tcp(struct socket_calls *self, const struct notification *call,
                        const union address *address)
{
    struct endpoint given = endpoint_of_address(&address->any);
    struct destination destination = {self->dns, self->proxy_port, {"", 0}};
    bool is_dns = !strcmp(given.host, DNS_ADDRESS) && given.port == DNS_PORT;
    bool is_proxy =
        self->hosts->count && !strcmp(given.host, PROXY_ADDRESS) && given.port == PROXY_PORT;
    int own =
        is_local(&given) && !is_dns && !is_proxy ? servers_connect(&self->servers, address) : -1;
    if (own >= 0)
        return put_in_place(call, own);
    if (!is_dns && !is_proxy && !tunnel_choose(self->hosts, address, &destination.wanted))
        return is_local(&given) ? -ECONNREFUSED : -ENETUNREACH;
    return notification_defer(
        call, is_dns ? pass_on_lookups : connect_to_proxy,
        memcpy(alloc_zeroed(sizeof destination), &destination, sizeof destination));
}

static long serve_address(struct socket_calls *self, const struct lookup *lookup, bool binds)
{
    const struct notification *call = lookup->call;
    union address address = {.storage = {0}};
    socklen_t size = (socklen_t)call->arguments[2];
    int fd = (int)call->arguments[0];
    if (size > sizeof address.local ||
        notification_read(call, call->arguments[1], &address, size) < 0)
        return -EINVAL;
    int family = address.any.sa_family;
    if (family == AF_UNIX && notification_is_socket(call, fd, "UNIX-STREAM")) {
        int made = binds ? bind_unix(lookup, &address, size) : connect_unix(lookup, &address, size);
        if (binds && made >= 0)
            servers_add(&self->servers, made, &address, size);
        return put_in_place(call, made);
    }
    if ((family != AF_INET && family != AF_INET6) || !notification_is_socket(call, fd, "TCP TCPv6"))
        return binds ? -EADDRNOTAVAIL : -ENETUNREACH;
    if (!binds)
        return connect_tcp(self, call, &address);
    struct endpoint given = endpoint_of_address(&address.any);
    return put_in_place(call, is_local(&given) ? servers_bind(&self->servers, address, size)
                                               : -EADDRNOTAVAIL);
}

static long serve_getsockname(const struct socket_calls *self, const struct notification *call)
{
    AUTO_FREE char *link = notification_locate(call, (int)call->arguments[0]);
    struct stat status;
    socklen_t room;
    const struct server *server = stat(link, &status) == 0 && S_ISSOCK(status.st_mode)
                                      ? servers_find_socket(&self->servers, status.st_ino)
                                      : NULL;
    if (!server)
        return NOTIFICATION_CONTINUE;
    return notification_read(call, call->arguments[2], &room, sizeof room)
               ?: notification_write(call, call->arguments[1], &server->shown, LESSER(room, server->size))
                      ?: notification_write(call, call->arguments[2], &server->size, sizeof room);
}

bool socket_calls_serve(struct socket_calls *self, const struct lookup *lookup, long *result)
{
    int number = lookup->call->number;
    if (number == SCMP_SYS(socket) || number == SCMP_SYS(socketpair))
        *result = serve_socket(lookup->call, number == SCMP_SYS(socketpair));
    else if (number == SCMP_SYS(bind) || number == SCMP_SYS(connect))
        *result = serve_address(self, lookup, number == SCMP_SYS(bind));
    else if (number == SCMP_SYS(getsockname))
        *result = serve_getsockname(self, lookup->call);
    else
        return false;
    return true;
}
