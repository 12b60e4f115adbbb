/*
 * The proxy's way into the sandbox: for published ports, and where the policy allows a port of the
 * host's loopback, since then all that is for "localhost" comes to the proxy. It asks on a channel
 * for a connection, which only a process in the sandbox's network namespace, or its broker, can
 * make.
 */
#pragma once

#include "common/os/idmap.h"
#include "sandbox/network/address.h"

/* Starts the process that serves the namespace of `member`, a socket. Returns its pid or -1. */
pid_t loopback_start(int channel, int member, const struct idmap *ids);
/* Answers one request with what `connect_to` gives, or none for -1. Returns false at the channel's
 * end. */
bool loopback_serve(int channel, int (*connect_to)(void *context, const union address *),
                    void *context);
/* A connection to the sandbox's own server at `wanted`, or -1. Any thread may call it. */
int loopback_connect(int channel, const struct endpoint *wanted);
