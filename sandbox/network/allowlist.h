/*
 * The hosts that a sandbox may reach. An entry is HOST or HOST:PORT, where HOST is a name, an
 * address, or *.example.org for every name beneath that one. An empty list allows nothing.
 */
#pragma once

#include "common/error.h"
#include "common/strlist.h"
#include "sandbox/network/endpoint.h"

int allowlist_check_entry(const char *entry, struct error *error);
bool allowlist_names_loopback(const struct strlist *entries);
/* Without a port in `wanted`, any counts. */
bool allowlist_has(const struct strlist *entries, const struct endpoint *wanted);
/*
 * Whether an allowed name may be followed to `address`. Whoever controls a name decides where it
 * leads, so an address that is not public needs an entry of its own.
 */
bool allowlist_admits(const struct strlist *entries, const struct endpoint *name,
                      const struct endpoint *address);
