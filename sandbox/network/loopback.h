/*
 * The proxy's way back into the sandbox. Where the policy allows a port of the host's loopback,
 * clients send the proxy all that is for "localhost", also what is meant for a cell's own server.
 * A socket belongs to the network namespace that it was made in, so a process there makes them.
 */
#pragma once

#include "common/os/idmap.h"
#include "sandbox/network/endpoint.h"

/* All zeroes is one that reaches nothing. */
struct loopback {
    pid_t pid;
    int channel;
};

/* Serves the namespace of `listener`. */
int loopback_start(struct loopback *self, int listener, const struct idmap *ids,
                   struct error *error);
/* A connection to the sandbox's own server at `wanted`, or -1. Any thread may call it. */
int loopback_connect(const struct loopback *self, const struct endpoint *wanted);
void loopback_stop(struct loopback *self);
