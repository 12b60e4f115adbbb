/* Says why a name could not be restored, and what to do about it. */
#pragma once

#include "kernel/history/history.h"

/* For a key that is lost: appends the text of its StateLost. */
void loss_message_explain(const struct history *history, const struct key *key, struct buffer *out);
