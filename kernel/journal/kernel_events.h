/* The events that the kernel itself adds to a history. */
#pragma once

#include "kernel/journal/journal_file.h"

/* Does nothing if there are no effects. */
void notes_record(struct archive *archive, const struct buffer *effects);
/* Those of a background saver's fingerprints that the history lacks. */
void notes_take_fingerprints(struct archive *archive, struct slice reported);
/* `tag` is EFFECT_UNREPEATABLE or EFFECT_UNDONE, and `execution` an index. */
void notes_mark(struct archive *archive, enum effect_tag tag, uint32_t execution);
