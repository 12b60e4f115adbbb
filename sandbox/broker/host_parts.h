/* What a sandbox without namespaces sees of the host's /proc and /dev/pts: only its own part. */
#pragma once

#include "sandbox/broker/view.h"
#include "sandbox/seccomp/notification.h"

/* `rest` counts from a mount of that kind. Other kinds show all. */
bool host_parts_shows(const struct view *view, const struct notification *call, enum view_kind kind,
                      const char *rest);
/* The path of the caller's controlling terminal, or NULL. The caller frees it. */
char *host_parts_find_terminal(const struct notification *call);
