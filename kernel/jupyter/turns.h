/* Takes requests from the sockets, and decides when each is served. */
#pragma once

#include "kernel/jupyter/server_state.h"

/* Returns false if nothing has come, or the queues are full. */
bool turns_receive(struct server *server, enum channel channel);
/* Removes a request that can be served now, and sets its job's place. Returns NULL for none. */
struct request *turns_take(struct server *server);
/* For a failed cell. The cells that were sent with it are aborted before it gets its reply. */
void turns_hold_reply(struct request *request, struct slice metadata, struct slice content);
/* Gives those that are due, or `all`. Returns whether there were any. */
bool turns_release_replies(struct server *server, bool all);
