/*
 * The runtime namespace: where a back end's runtime runs, within the native sandbox.
 *
 * It is a further user and mount namespace. So the runtime is root there, and yet cannot lift a
 * mask or make a folder writable. Mounts that the launcher makes later, for secrets and for the
 * replay overlay, reach it. The runtime has the stream as INIT_STREAM_FD and, unless it has a
 * console, as its stdin. The sandbox's pid 1 only outwaits it.
 */
#pragma once

#include "sandbox/mounts/mount_plan.h"
#include "sandbox/policy/backend.h"

/* What the code is to see: the sandbox's root, with nothing in /proc and none of the runtime's. */
#define RUNTIME_NS_ROOT RUNTIME_NS_FOLDER "/root"
/* In the store: what the runtime has printed. */
#define RUNTIME_NS_LOG "runtime.log"

int runtime_ns_enter(struct error *error);
/* False for what a runtime makes by itself, like /dev, and for what is the runtime's own. */
bool runtime_ns_is_for_code(const struct mount_entry *entry);
/* On the host: appends the end of that log, on a line of its own. */
void runtime_ns_append_last_words(const char *session_dir, struct buffer *out);
/* Whether it is a read-only folder for the code that lies in no other entry, and holds none. */
bool runtime_ns_is_constant(const struct mount_plan *plan, const struct mount_entry *entry);
