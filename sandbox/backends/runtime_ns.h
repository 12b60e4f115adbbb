/*
 * The nest: where a back end's runtime runs, within the native sandbox.
 *
 * It is a further user and mount namespace. So the runtime is root there, and yet cannot lift a
 * mask or make a folder writable. Mounts that the launcher makes later, for secrets and for the
 * shield, reach it. The runtime has the stream as INIT_STREAM_FD and, unless it has a console, as
 * its stdin. The sandbox's pid 1 only outwaits it.
 */
#pragma once

#include "sandbox/mounts/mount_plan.h"

/* The runtime's own, in memory. */
#define NEST_FOLDER "/.redoubt/nest"
/* What the code is to see: the sandbox's root, with nothing in /proc and none of the runtime's. */
#define NEST_ROOT NEST_FOLDER "/root"
/* In the store: what the runtime has printed. */
#define NEST_LOG "runtime.log"

int nest_enter(struct error *error);
/* False for what a runtime makes by itself, like /dev, and for what is the runtime's own. */
bool nest_is_for_code(const struct view_entry *entry);
/* On the host: appends the end of that log, on a line of its own. */
void nest_append_last_words(const char *store, struct buffer *out);
/* Whether it is a read-only folder for the code that lies in no other entry, and holds none. */
bool nest_is_constant(const struct view *view, const struct view_entry *entry);
