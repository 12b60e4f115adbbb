#include "sandbox/network/address.h"

#include <arpa/inet.h>

#define CONNECT_SECONDS 2

union address address_of(const char *host, uint16_t port)
{
    union address address = {.storage = {0}};
    address.six = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    if (inet_pton(AF_INET6, host, &address.six.sin6_addr) != 1)
        address.four = (struct sockaddr_in){AF_INET, htons(port), {inet_addr(host)}, {0}};
    return address;
}

int address_connect(int socket, const union address *address)
{
    AUTO_CLOSE int fd = socket;
    struct timeval patience = {.tv_sec = CONNECT_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    if (connect(fd, &address->any, sizeof address->six) < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0}, sizeof patience);
    /* With no server there, a socket that happens to be given that very port reaches itself. */
    return address_find_port(fd) == ntohs(address->four.sin_port) ? -1 : take_fd(&fd);
}

int address_listen(const char *host, uint16_t port)
{
    union address address = address_of(host, port);
    AUTO_CLOSE int fd = socket(address.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, &address.any, sizeof address.six) < 0 || listen(fd, SOMAXCONN) < 0)
        return -1;
    return take_fd(&fd);
}

uint16_t address_find_port(int socket)
{
    union address own = {.storage = {0}};
    getsockname(socket, &own.any, &(socklen_t){sizeof own});
    return ntohs(own.four.sin_port);
}
