/* The system calls that name a process or the host. They reach only the sandbox's own, and not
 * init. */
#pragma once

#include "sandbox/seccomp/notification.h"

/* With `counts`, also those that start a process or a thread. */
int process_calls_trap(scmp_filter_ctx filter, bool counts);
/* As file_calls_serve. `limit` is that of processes and threads. */
bool process_calls_serve(const struct notification *call, pid_t init, uint64_t limit, long *result);
