/* Serves what the worker sends a session: output, answers and calls. */
#pragma once

#include "kernel/worker/decode.h"

void worker_messages_take(void *session, const struct worker_message *received);
/* Once the variables have been listed, or are waited for no longer. */
void worker_messages_end_listing(void *session);
