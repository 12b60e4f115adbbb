/*
 * The HTTP and CONNECT proxy: a sandbox's only way out. It accepts in the sandbox's network
 * namespace and connects from the host's. It is a process of its own, so that looking up a name
 * delays nothing else, and so that it is not root.
 */
#pragma once

#include "common/os/idmap.h"
#include "common/os/loop.h"
#include "common/strlist.h"

/* Within the sandbox. */
#define PROXY_ADDRESS "127.0.0.54"
#define PROXY_PORT 31280

struct proxy;

/* Takes over `listener`. The proxy starts again whenever it dies. */
struct proxy *proxy_start(struct loop *loop, int listener, const struct strlist *hosts,
                          const struct idmap *ids, struct error *error);
/* The rest accept NULL. While it is closed, nothing leaves the sandbox. */
void proxy_set_closed(struct proxy *self, bool closed);
/* Adds the HOST:PORT of each refusal since the last call. */
void proxy_take_refusals(struct proxy *self, struct strlist *refused);
void proxy_stop(struct proxy *self);
