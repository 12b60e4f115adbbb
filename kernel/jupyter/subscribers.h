/* The connections of IOPub's subscribers, for which libzmq has no interface. */
#pragma once

#include "kernel/transport/connection.h"

#include <stdbool.h>

/*
 * Hangs up on those that read nothing, which frees what is queued for them, but only if another one
 * does read. They can connect again. Returns whether it has.
 */
bool subscribers_drop_stalled(const struct connection *connection);
