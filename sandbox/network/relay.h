/* What the proxy's process does: it checks each connection, and passes its bytes on. */
#pragma once

#include "common/strlist.h"
#include "sandbox/network/aliases.h"

#include <stdatomic.h>

#define RELAY_MAX_PUBLISHED 16

/* Its descriptors. A listener for each published port follows. */
enum { RELAY_LISTENER_FD = 3, RELAY_REFUSALS_FD, RELAY_LOOPBACK_FD, RELAY_PUBLISHED_FD };

/* In memory that the launcher writes. */
struct relay_state {
    atomic_bool is_closed;
    struct aliases aliases;
};

struct relay {
    struct relay_state *state;
    const struct strlist *hosts;
    const struct strlist *ports; /* in the sandbox, that are published */
};

_Noreturn void relay_run(const struct relay *self);
