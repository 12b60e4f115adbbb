/*
 * The sandbox's name server, which asks nobody. It gives an allowed name an alias, and fails other
 * lookups as on a machine that is offline, so that the user can be told which host the code wanted.
 */
#pragma once

#include "common/strlist.h"
#include "sandbox/network/aliases.h"

#define DNS_ADDRESS "127.0.0.53"
#define DNS_PORT 53

/* Whether a datagram asks for the address of a host, and of which. */
bool dns_parse(struct slice query, struct endpoint *wanted);
/* Answers one waiting query; without `aliases`, it fails. Returns true if it has refused `wanted`.
 */
bool dns_answer(int socket, const struct strlist *hosts, struct aliases *aliases,
                struct endpoint *wanted);
