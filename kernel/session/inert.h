/* --active-output strip: outputs and replies cut down to what a browser only displays. */
#pragma once

#include "kernel/session/report.h"

/* Returns false if it is to be dropped. Else its content may have been written anew in `room`. */
bool inert_publication(struct publication *publication, struct buffer *room);
/* Appends the reply. Returns false if it is too large or odd to be examined. */
bool inert_reply(struct slice reply, struct buffer *out);
