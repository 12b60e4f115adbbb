/*
 * The sandbox's name server. It fails every lookup, as on a machine that is offline, and asks
 * nobody. It exists so that the user can be told which host the code wanted.
 */
#pragma once

#include "sandbox/network/endpoint.h"

#define DNS_ADDRESS "127.0.0.53"
#define DNS_PORT 53

/* Whether a datagram asks for the address of a host, and of which. */
bool dns_parse(struct slice query, struct endpoint *wanted);
/* Answers one waiting query. Returns true if it has set `wanted`. */
bool dns_refuse(int socket, struct endpoint *wanted);
