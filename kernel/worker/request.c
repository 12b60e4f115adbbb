#include "kernel/worker/request.h"

#include <inttypes.h>

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

void order_append(struct buffer *out, const char *verb, const struct event *event,
                  const struct terms *terms)
{
    const struct {
        const char *name;
        bool value;
    } switches[] = {
        {"saves_first", terms->saves_first},
        {"allow_stdin", terms->allow_stdin},
        {"offers", terms->offers},
        {"heal", terms->heal},
        {"prints", terms->prints},
        {"shielded", terms->shielded},
        {"sees_all", terms->sees_all},
        {"inquiry", terms->inquiry},
        {"waits", terms->waits},
        {"forks", terms->forks},
        {"checkpoint", terms->checkpoint},
        {"scribe", terms->scribe},
        {"resumes", terms->resumes},
        {"resync", terms->resync},
    };
    buffer_printf(out,
                  "{\"do\":\"%s\",\"counter\":%u,\"serial\":%u,\"save\":%" PRIu64 ",\"slow\":%g",
                  verb, terms->counter, terms->serial, terms->save, (double)ORDER_SLOW / SECOND);
    buffer_printf(out, ",\"from_line\":%u,\"until_line\":%u,\"file_room\":%" PRIu64,
                  terms->from_line, terms->until_line, terms->file_room);
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        buffer_printf(out, ",\"%s\":%s", switches[i].name, truth(switches[i].value));
    if (event)
        buffer_printf(out, ",\"count\":%u,\"silent\":%s,\"store_history\":%s,\"statements\":%u",
                      event->count, truth(event->flags & EVENT_SILENT),
                      truth(event->flags & EVENT_IN_HISTORY),
                      event->flags & EVENT_INTERRUPTED ? event->undisturbed : 0);
    buffer_printf(out, "}");
}
