/* The methods of MCP, in both of its families: by `initialize`, and stateless. */
#pragma once

#include "kernel/agent/mcp/roster.h"

/* Answers on the roster's port, now or later. */
void methods_serve(struct roster *roster, const struct rpc_message *message);
