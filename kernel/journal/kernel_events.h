/* The events that the kernel itself adds to a history. */
#pragma once

#include "kernel/history/branches.h"
#include "kernel/journal/journal.h"

/* Does nothing if there are no effects. */
void kernel_events_record(struct journal *journal, const struct buffer *effects);
/* Those of a background saver's fingerprints that the history lacks. */
void kernel_events_take_fingerprints(struct journal *journal, struct slice reported);
void kernel_events_note_snapshot(struct journal *journal, enum snapshot_action action,
                                 struct slice name);
/* `tag` is EFFECT_UNREPEATABLE or EFFECT_UNDONE, and `execution` an index. */
void kernel_events_mark(struct journal *journal, enum effect_tag tag, uint32_t execution);
