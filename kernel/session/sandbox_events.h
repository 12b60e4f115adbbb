/* What a session does when the launcher has taken a step, or the worker has died. */
#pragma once

#include "kernel/worker/process.h"

/* Their context is the session. */
extern const struct process_events SANDBOX_EVENTS;
