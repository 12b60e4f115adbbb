/* A session of MCP: its kernel while it has one, its calls in their order, and its untold news. */
#pragma once

#include "kernel/client/kernel_manager.h"
#include "kernel/mcp/call.h"
#include "kernel/mcp/mcp.h"

#define SEAT_DEFAULT_NAME "default"

/* What all seats share. */
struct venue {
    struct loop *loop;
    struct port *port;
    const struct mcp_settings *settings;
    /* From the event loop, after a seat has changed its state or ended a call. */
    void (*on_change)(void *context);
    void *context;
};

struct seat {
    struct seat *next;
    const struct venue *venue;
    char *name;
    enum { SEAT_EMPTY, SEAT_STARTING, SEAT_REVIVING, SEAT_READY, SEAT_ENDING } state;
    struct remote *remote;
    struct error failure; /* why its last start has failed */
    struct call *calls;   /* those that have been sent come first */
    struct transcript transcript;
    struct excerpt news; /* for the next result */
    struct timer advance, tick, expiry;
};

struct seat *seat_new(const struct venue *venue, const char *name);
/* Waits for the end of a kernel that it has started. */
void seat_free(struct seat *seat);

/* Starts or joins its kernel. If that fails, now or later, it is left empty with a `failure`. */
void seat_open(struct seat *seat);
/* Takes over the call. */
void seat_submit(struct seat *seat, struct call *call);
void seat_cancel(struct seat *seat, struct call *call);
/* Has it look whether its next call can go ahead. */
void seat_advance_soon(struct seat *seat);
/* Adds a line to its next result. */
void seat_tell(struct seat *seat, const char *text);
