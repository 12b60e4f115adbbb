/* One cell's execution, and where its messages go. */
#pragma once

#include "kernel/runner/run_state.h"

void execution_on_published(void *context, const struct client_message *message);
/* Runs the current cell. */
int execution_run(struct runner *self, struct error *error);
/* Appends the error of the latest reply as plain text: its first line alone, or with `frames`. */
void execution_append_error(struct runner *self, bool frames, struct buffer *out);
