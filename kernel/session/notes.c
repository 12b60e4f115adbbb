#include "kernel/session/notes.h"

void notes_record(struct archive *archive, const struct buffer *effects)
{
    if (buffer_size(effects))
        archive_record(archive,
                       &(struct event){.kind = EVENT_NOTE, .effects = buffer_slice(effects)});
}

void notes_mark(struct archive *archive, enum effect_tag tag, uint32_t execution)
{
    AUTO_BUFFER struct buffer effects = {0};
    effect_append(&effects, (struct effect){tag, execution + 1, SLICE("execution"), SLICE("")});
    notes_record(archive, &effects);
}
