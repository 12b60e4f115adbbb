/* The events that the kernel itself adds to a history. */
#pragma once

#include "kernel/journal/journal_file.h"

/* Does nothing if there are no effects. */
void kernel_events_record(struct journal_file *journal, const struct buffer *effects);
/* Those of a background saver's fingerprints that the history lacks. */
void kernel_events_take_fingerprints(struct journal_file *journal, struct slice reported);
/* `tag` is EFFECT_UNREPEATABLE or EFFECT_UNDONE, and `execution` an index. */
void kernel_events_mark(struct journal_file *journal, enum effect_tag tag, uint32_t execution);
