/*
 * The system calls that give a socket an address. The broker binds or connects a socket of its own,
 * and puts that in the place of the caller's. There is no socket that can send to an address.
 */
#pragma once

#include "sandbox/broker/lookup.h"
#include "sandbox/broker/servers.h"

struct socket_calls {
    const struct strlist *hosts;
    uint16_t proxy_port; /* on the host, or 0 */
    int dns;             /* the launcher answers its datagrams */
    struct servers servers;
};

int socket_calls_trap(scmp_filter_ctx filter);
/* As file_calls_serve. */
bool socket_calls_serve(struct socket_calls *self, const struct lookup *lookup, long *result);
