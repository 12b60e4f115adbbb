/*
 * The HTTP and CONNECT proxy: a sandbox's only way out, and the way in to its published ports. It
 * accepts in the sandbox's network namespace and connects from the host's. It is a process of its
 * own, so that looking up a name delays nothing else, and so that it is not root.
 */
#pragma once

#include "common/os/idmap.h"
#include "common/os/loop.h"
#include "sandbox/network/relay.h"

/* Within the sandbox. */
#define PROXY_ADDRESS "127.0.0.54"
#define PROXY_PORT 31280

struct proxy;

struct proxy_options {
    const struct strlist *hosts, *ports;
    const struct idmap *ids;
    int listener;
    int loopback; /* a broker's channel, or -1 for a sandbox with a network namespace */
};

/* Takes over the descriptors. The proxy starts again whenever it dies. */
struct proxy *proxy_start(struct loop *loop, const struct proxy_options *options,
                          struct error *error);
/* The rest accept NULL. While it is closed, nothing leaves the sandbox. */
void proxy_set_closed(struct proxy *self, bool closed);
struct aliases *proxy_aliases(struct proxy *self);
/* Appends a sentence for each published port, with its address on the host. */
void proxy_describe_ports(const struct proxy *self, struct buffer *out);
/* Adds the HOST:PORT of each refusal since the last call. */
void proxy_take_refusals(struct proxy *self, struct strlist *refused);
void proxy_stop(struct proxy *self);
