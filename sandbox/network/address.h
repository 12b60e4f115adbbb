/* Socket addresses of any family. */
#pragma once

#include "sandbox/network/endpoint.h"

#include <netinet/in.h>
#include <sys/un.h>

union address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
    struct sockaddr_un local;
    struct sockaddr_storage storage;
};

/* `host` is a number of either family. */
union address address_of(const char *host, uint16_t port);
/* Both return the socket, or -1. The first takes it over, and waits only briefly. */
int address_connect(int socket, const union address *address);
int address_listen(const char *host, uint16_t port);
/* The one that a socket is bound to, or 0. */
uint16_t address_find_port(int socket);
