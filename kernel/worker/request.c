#include "kernel/worker/request.h"

#include <inttypes.h>

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

void worker_request_append(struct buffer *out, const char *verb, const struct event *event,
                           const struct request_options *options)
{
    const struct {
        const char *name;
        bool value;
    } switches[] = {
        {"saves_first", options->saves_first},
        {"allow_stdin", options->allow_stdin},
        {"offers", options->offers},
        {"heal", options->heal},
        {"prints", options->prints},
        {"overlaid", options->overlaid},
        {"sees_all", options->sees_all},
        {"introspects", options->introspects},
        {"waits", options->waits},
        {"forks", options->forks},
        {"checkpoint", options->checkpoint},
        {"saver", options->saver},
        {"resumes", options->resumes},
        {"resync", options->resync},
    };
    buffer_printf(
        out, "{\"do\":\"%s\",\"counter\":%u,\"serial\":%u,\"save\":%" PRIu64 ",\"slow\":%g", verb,
        options->counter, options->serial, options->save, (double)REQUEST_SLOW / SECOND);
    buffer_printf(out, ",\"from_line\":%u,\"until_line\":%u,\"file_room\":%" PRIu64,
                  options->from_line, options->until_line, options->file_room);
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        buffer_printf(out, ",\"%s\":%s", switches[i].name, truth(switches[i].value));
    if (event)
        buffer_printf(out, ",\"count\":%u,\"silent\":%s,\"store_history\":%s,\"statements\":%u",
                      event->count, truth(event->flags & EVENT_SILENT),
                      truth(event->flags & EVENT_IN_HISTORY),
                      event->flags & EVENT_INTERRUPTED ? event->undisturbed : 0);
    buffer_printf(out, "}");
}
