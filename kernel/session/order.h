/* The orders that the worker takes: the first part of a request frame. */
#pragma once

#include "kernel/history/history.h"

/* Each appends one JSON object. */

/* Handle a client's message, given as header, parent, metadata, content and buffers. */
void order_message(struct buffer *out, const char *type);
/* The same for an execute_request. `counter` is what IPython's counter stands at. */
void order_execute(struct buffer *out, const struct execution *execution, uint32_t counter,
                   bool allow_stdin);
/* Run the code that is given as a JSON string again. */
void order_replay(struct buffer *out, const struct execution *execution);
/* Note the open files, before the shield comes down. */
void order_detach(struct buffer *out);
/* Open them again, and report every name, with fingerprints for those that are given. */
void order_verify(struct buffer *out);
