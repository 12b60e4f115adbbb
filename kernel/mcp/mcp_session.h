/* A session of MCP: its kernel while it has one, its calls in their order, and its untold news. */
#pragma once

#include "kernel/client/kernel_manager.h"
#include "kernel/mcp/call.h"
#include "kernel/mcp/mcp.h"

#define MCP_SESSION_DEFAULT_NAME "default"

/* What all sessions share. */
struct mcp_server {
    struct loop *loop;
    struct stdio *stdio;
    const struct mcp_settings *settings;
    /* From the event loop, after a session has changed its state or ended a call. */
    void (*on_change)(void *context);
    void *context;
    /* Makes sessions of the forks in the reply to that call, and tells of them in its result. */
    void (*add_forks)(struct mcp_server *server, const struct call *call,
                      struct tool_result *result);
};

struct mcp_session {
    struct mcp_session *next;
    struct mcp_server *server;
    char *name;
    enum {
        MCP_SESSION_EMPTY,
        MCP_SESSION_STARTING,
        MCP_SESSION_REVIVING,
        MCP_SESSION_READY,
        MCP_SESSION_PAUSING,
        MCP_SESSION_PAUSED,
        MCP_SESSION_RESUMING,
        MCP_SESSION_ENDING
    } state;
    struct kernel_manager *manager;
    char *fork, *files; /* of a fork that has not started: its id, and its --files */
    struct client_request pause;
    struct error failure; /* why its last start has failed */
    struct call *calls;   /* those that have been sent come first */
    struct output_buffer output;
    struct truncated notices; /* for the next result */
    struct timer advance, tick, expiry;
};

struct mcp_session *mcp_session_new(struct mcp_server *server, const char *name);
/* Waits for the end of a kernel that it has started. */
void mcp_session_free(struct mcp_session *self);

/* Starts or joins its kernel. If that fails, now or later, it is left empty with a `failure`. */
void mcp_session_open(struct mcp_session *self);
/* Takes over the call. */
void mcp_session_submit(struct mcp_session *self, struct call *call);
void mcp_session_cancel(struct mcp_session *self, struct call *call);
/* Has it look whether its next call can go ahead. */
void mcp_session_advance_soon(struct mcp_session *self);
/* Adds a line to its next result. */
void mcp_session_tell(struct mcp_session *self, const char *text);
