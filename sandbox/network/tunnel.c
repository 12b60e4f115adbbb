#include "sandbox/network/tunnel.h"

#include "sandbox/network/allowlist.h"

#include <arpa/inet.h>
#include <poll.h>

#define MAX_HEAD_SIZE (4 * KIB)
/* More than the proxy takes for all the addresses of most names. */
#define PATIENCE_MILLISECONDS 60000

bool tunnel_choose(const struct strlist *hosts, const union address *address,
                   struct endpoint *wanted)
{
    if (address->any.sa_family != AF_INET && address->any.sa_family != AF_INET6)
        return false;
    *wanted = endpoint_of_address(&address->any);
    if (address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->six.sin6_addr))
        inet_ntop(AF_INET, &address->six.sin6_addr.s6_addr[12], wanted->host, sizeof wanted->host);
    if (!strcmp(wanted->host, "0.0.0.0") || !strcmp(wanted->host, "::"))
        return false;
    /* The proxy also notes what it refuses. */
    if (!endpoint_is_loopback(wanted) || allowlist_has(hosts, wanted))
        return hosts->count > 0;
    bool is_localhost = !strcmp(wanted->host, "127.0.0.1") || !strcmp(wanted->host, "::1");
    *wanted = (struct endpoint){"localhost", wanted->port};
    return is_localhost && allowlist_has(hosts, wanted);
}

static bool await(int socket, short event)
{
    return poll(&(struct pollfd){socket, event, 0}, 1, PATIENCE_MILLISECONDS) > 0;
}

int tunnel_open(int socket, const struct endpoint *wanted)
{
    AUTO_FREE char *place = endpoint_text(wanted);
    AUTO_FREE char *request = alloc_format("CONNECT %s HTTP/1.1\r\n\r\n", place);
    AUTO_BUFFER head = {0};
    if (!await(socket, POLLOUT) || send(socket, request, strlen(request), MSG_NOSIGNAL) < 0)
        return -ECONNREFUSED;
    /* Byte by byte, since what follows is the server's. */
    while (!slice_contains(buffer_slice(&head), "\r\n\r\n")) {
        if (!await(socket, POLLIN))
            return -ETIMEDOUT;
        if (buffer_size(&head) > MAX_HEAD_SIZE || buffer_read(&head, socket, 1) <= 0)
            return -ECONNREFUSED;
    }
    return slice_starts_with(buffer_slice(&head), "HTTP/1.1 200 ") ? 0 : -ECONNREFUSED;
}
