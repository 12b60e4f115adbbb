/*
 * The MCP server on standard input and output.
 *
 *   stdio -> rpc -> methods -> session_table -> mcp_session -> call -> a kernel
 *   a kernel -> output_buffer -> tool_result -> call -> stdio
 */
#pragma once

#include "sandbox/policy/policy.h"

struct mcp_settings {
    const char *existing; /* the connection file of a live kernel, or NULL */
    /* For the kernels that it starts. */
    const struct policy *policy;
    const struct strlist *flags;
    uint64_t max_sessions;
    usec_t idle;  /* after which a session is paused; 0 is never */
    bool resumes; /* a session goes on from where an earlier server has paused it */
};

/* Serves until the input ends or a signal comes. Returns 0 or a negative errno. */
int mcp_serve(const struct mcp_settings *settings, struct error *error);
