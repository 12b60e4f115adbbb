/* The Jupyter face of a session: it takes requests in turn, and sees that each gets its reply. */
#pragma once

#include "kernel/journal/journal_file.h"
#include "kernel/transport/connection.h"
#include "sandbox/sandbox.h"

struct server;

/* Where its session comes from. */
struct server_source {
    struct journal journal;
    /* Opens the journal, as that of `notebook` if it is not NULL, and makes a sandbox for it. */
    struct sandbox *(*open)(struct server_source *source, const char *notebook,
                            struct error *error);
};

/* When the server is finished it quits the loop. The caller closes the journal after that. */
struct server *server_new(struct loop *loop, const struct connection *connection,
                          struct server_source *source, const struct policy *policy,
                          struct error *error);
void server_free(struct server *self);
void server_interrupt(struct server *self);
void server_shut_down(struct server *self);
/* Why the sandbox could not start, or NULL. */
const char *server_failure(const struct server *self);
