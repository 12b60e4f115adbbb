#include "kernel/history/event.h"

#include "common/frame.h"
#include "common/json/jsontext.h"

void event_encode(const struct event *event, struct buffer *bytes)
{
    const uint32_t words[] = {event->kind,
                              event->flags,
                              event->count,
                              event->next_count,
                              event->undisturbed,
                              (uint32_t)event->duration,
                              (uint32_t)(event->duration >> 32)};
    const struct slice parts[] = {event->code, event->cell, event->answers, event->effects};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        buffer_append_u32(bytes, words[i]);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        frame_append_part(bytes, parts[i]);
}

bool event_decode(struct event *event, struct slice bytes)
{
    uint32_t low;
    uint32_t high;
    uint32_t *words[] = {&event->kind,        &event->flags, &event->count, &event->next_count,
                         &event->undisturbed, &low,          &high};
    struct slice *parts[] = {&event->code, &event->cell, &event->answers, &event->effects};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (!slice_take_u32(&bytes, words[i]))
            return false;
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!frame_take_part(&bytes, parts[i]))
            return false;
    event->duration = (usec_t)high << 32 | low;
    return event->kind < EVENT_KIND_END &&
           (event->kind > EVENT_FATAL || jsontext_is_string(event->code));
}
