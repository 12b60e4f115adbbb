/* All sessions of one server, and the bounds on them and on their calls. */
#pragma once

#include "kernel/mcp/mcp_session.h"

struct roster {
    struct venue venue;
    struct seat *seats; /* the oldest first */
};

/* Finds or makes the session of a call with these checked arguments. NULL if it may have none. */
struct seat *roster_admit(struct roster *roster, const struct tool *tool, struct slice arguments,
                          struct error *error);
/* The call in flight that has this id, and its seat; or NULL. */
struct call *roster_find_call(const struct roster *roster, struct slice id, struct seat **seat);
bool roster_has_calls(const struct roster *roster);
/* Whether a call waits for its kernel to start. */
bool roster_is_starting(const struct roster *roster);
/* Answers each call in flight with an error, and cancels it. */
void roster_abandon(struct roster *roster, const char *reason);
/* Ends the kernels that it has started, side by side, and waits for them. */
void roster_free(struct roster *roster);
