/* All sessions of one server, and the bounds on them and on their calls. */
#pragma once

#include "kernel/mcp/mcp_session.h"

struct session_table {
    struct mcp_server server;     /* first, so that it leads back here */
    struct mcp_session *sessions; /* the oldest first */
    bool takes_batches;           /* by the version that has been agreed on */
};

/* Finds or makes the session of a call with these checked arguments. NULL if it may have none. */
struct mcp_session *session_table_admit(struct session_table *self, const struct tool *tool,
                                        struct slice arguments, struct error *error);
/* For the server's `add_forks`. */
void session_table_add_forks(struct mcp_server *server, const struct call *call,
                             struct tool_result *result);
/* The call in flight that has this id, and its session; or NULL. */
struct call *session_table_find_call(const struct session_table *self, struct slice id,
                                     struct mcp_session **session);
bool session_table_has_calls(const struct session_table *self);
/* Whether a call waits for its kernel to start. */
bool session_table_is_starting(const struct session_table *self);
/* Answers each call in flight with an error, and cancels it. */
void session_table_abandon(struct session_table *self, const char *reason);
/* Ends the kernels that it has started, side by side, and waits for them. */
void session_table_free(struct session_table *self);
