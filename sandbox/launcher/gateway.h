/* The launcher's part of a sandbox's network: it answers lookups, and keeps the proxy. */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/launcher/handles.h"
#include "sandbox/network/proxy.h"

struct gateway {
    /* Set by the owner. */
    struct loop *loop;
    const struct spec *spec;
    struct status_report *status;

    struct proxy *proxy;
    struct watch lookups, connects;
    bool leads_connections; /* those of clients that know no proxy reach it too */
    bool is_closed;
};

/* `loopback` is as for proxy_start. It takes over that and the proxy's listener. */
int gateway_start(struct gateway *self, int handles[HANDLE_COUNT], int loopback,
                  const struct idmap *ids, struct error *error);
void gateway_set_closed(struct gateway *self, bool is_closed);
/* Adds the refusals so far to the status. */
void gateway_report(struct gateway *self);
void gateway_stop(struct gateway *self);
