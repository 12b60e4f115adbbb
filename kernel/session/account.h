/* What the user is told about a recovery: in words for the cell, and as the reply's metadata. */
#pragma once

#include "kernel/session/recovery.h"

#include <jansson.h>

/* Each appends whole sentences. */

/* After a death: what will become of the state. */
void account_outlook(const struct history *history, struct buffer *out);
/* Before a replay that will take a while. It appends nothing for a quick one. */
void account_forecast(const struct recovery *recovery, struct buffer *out);
/* After a recovery: what was re-run, and which names cannot be relied on. */
void account_result(const struct recovery *recovery, struct buffer *out);
bool account_has_doubts(const struct recovery *recovery);

/* metadata.redoubt. `recovery` may be NULL. */
json_t *account_metadata(const struct recovery *recovery, const struct outcome *outcome,
                         usec_t wall_time);
