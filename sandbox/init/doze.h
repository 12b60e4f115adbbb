/*
 * Lets an idle sandbox cost nothing, without trusting it to stay idle.
 *
 * The launcher's patrols may rest only while no process can run. So a worker with nothing left to
 * do sends a RECORD_DOZE, and init stops them all until the next request. Linux tells init when a
 * child stops or goes on, for whatever reason. Each time init sends a FRAME_STIRRED, and the
 * launcher then looks whether every process is a stopped child of init.
 */
#pragma once

#include "common/buffer.h"

struct doze {
    bool is_on;
};

/* Unless a request is on its way to the worker, in `unsent` or in the pipe. */
void doze_begin(struct doze *doze, const struct buffer *unsent, int requests);
void doze_note_child(const struct doze *doze, struct buffer *out);
void doze_end(struct doze *doze, struct buffer *out);
