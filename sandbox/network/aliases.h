/*
 * The addresses that a sandbox is given for the names that it may reach. They lie in 198.18.0.0/15,
 * which is kept free for tests, and the proxy takes each for its name.
 */
#pragma once

#include "sandbox/network/endpoint.h"

#include <netinet/in.h>

#define ALIASES_MAX 4096

/* All zeroes is none. */
struct aliases {
    char names[ALIASES_MAX][sizeof((struct endpoint){"", 0}).host];
};

/* Mostly the same in each sandbox. Returns false if there is no room. */
bool aliases_add(struct aliases *self, const char *name, struct in_addr *address);
/* Leaves a host that is no alias as it is. */
void aliases_resolve(const struct aliases *self, struct endpoint *endpoint);
