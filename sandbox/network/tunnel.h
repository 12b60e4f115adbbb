/* Leads a connection of a client that knows no proxy through the proxy. */
#pragma once

#include "common/strlist.h"
#include "sandbox/network/address.h"

/* Whether one to `address` is for the proxy, and if so under which name. */
bool tunnel_choose(const struct strlist *hosts, const union address *address,
                   struct endpoint *wanted);
/* On a new connection to the proxy. Returns 0 once the server has it, or a negative errno. */
int tunnel_open(int socket, const struct endpoint *wanted);
