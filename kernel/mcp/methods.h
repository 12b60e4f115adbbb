/* The methods of MCP, in both of its families: by `initialize`, and stateless. */
#pragma once

#include "kernel/mcp/session_table.h"

/* Answers on the roster's port, now or later. */
void methods_serve(struct roster *roster, const struct rpc_message *message);
