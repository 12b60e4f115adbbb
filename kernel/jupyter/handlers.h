/* The table of message types, and how each is served. */
#pragma once

#include "kernel/jupyter/server_state.h"

/* Whether the request is served at once, even while a cell runs. */
bool handlers_is_urgent(const struct request *request);
bool handlers_is_comm(const struct request *request);
bool handlers_can_run_beside(const struct request *request);
/* Publishes `busy` and serves the request, which ends in server_conclude or server_submit. */
void handlers_serve(struct server *server, struct request *request);
/* Answers the requests for context that have waited. */
void handlers_on_variables_listed(void *server);
