/*
 * The hosts that a sandbox may reach. An entry is HOST or HOST:PORT, where HOST is a name, an
 * address, or *.example.org for every name beneath that one. An empty list allows nothing.
 */
#pragma once

#include "common/buffer.h"
#include "common/error.h"
#include "common/strlist.h"

#include <sys/socket.h>

/* The host is in lower case, without brackets or a last dot. An address is in its usual form. */
struct endpoint {
    char host[256];
    uint16_t port; /* 0 if none was given */
};

bool endpoint_parse(struct endpoint *endpoint, struct slice text);
bool endpoint_is_loopback(const struct endpoint *endpoint);
/* With brackets around an IPv6 address, and the port unless it is 0. The caller frees it. */
char *endpoint_text(const struct endpoint *endpoint);
struct endpoint endpoint_of_address(const struct sockaddr *address);

int allowlist_check_entry(const char *entry, struct error *error);
bool allowlist_names_loopback(const struct strlist *entries);
bool allowlist_has(const struct strlist *entries, const struct endpoint *wanted);
/*
 * Whether an allowed name may be followed to `address`. Whoever controls a name decides where it
 * leads, so an address that is not public needs an entry of its own.
 */
bool allowlist_admits(const struct strlist *entries, const struct endpoint *name,
                      const struct endpoint *address);
