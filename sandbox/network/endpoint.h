/* A host and a port, in one spelling, and the kind of address that the host is. */
#pragma once

#include "common/buffer.h"

#include <sys/socket.h>

/* The host is in lower case, without brackets or a last dot. An address is in its usual form. */
struct endpoint {
    char host[256];
    uint16_t port; /* 0 if none was given */
};

bool endpoint_parse(struct endpoint *self, struct slice text);
bool endpoint_is_loopback(const struct endpoint *self);
/* False for a name, and for an address of a special purpose. */
bool endpoint_is_public(const struct endpoint *self);
/* With brackets around an IPv6 address, and the port unless it is 0. The caller frees it. */
char *endpoint_text(const struct endpoint *self);
struct endpoint endpoint_of_address(const struct sockaddr *address);
