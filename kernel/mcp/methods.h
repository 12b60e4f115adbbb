/* The methods of MCP, in both of its families: by `initialize`, and stateless. */
#pragma once

#include "kernel/mcp/session_table.h"

/* Answers on the table's stdio, now or later. */
void methods_serve(struct session_table *table, const struct rpc_message *message);
