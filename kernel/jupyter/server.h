/* The Jupyter face of a session: it takes requests in turn, and sees that each gets its reply. */
#pragma once

#include "kernel/jupyter/connection.h"
#include "kernel/session/archive.h"
#include "sandbox/sandbox.h"

struct server;

/* Takes over the sandbox. When the server is finished it quits the loop. */
struct server *server_new(struct loop *loop, const struct connection *connection,
                          struct sandbox *sandbox, struct archive *archive,
                          const struct policy *policy, struct error *error);
void server_free(struct server *server);
void server_interrupt(struct server *server);
void server_shut_down(struct server *server);
/* Why the sandbox could not start, or NULL. */
const char *server_failure(const struct server *server);
