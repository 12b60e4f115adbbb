#include "kernel/session/order.h"

#include <inttypes.h>

/* The values of an execution that takes longer than this many seconds are saved. */
#define SLOW "0.5"

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

void order_append(struct buffer *out, const char *verb, const struct event *event,
                  const struct terms *terms)
{
    buffer_printf(out,
                  "{\"do\":\"%s\",\"counter\":%u,\"serial\":%u,\"save\":%" PRIu64 ",\"slow\":" SLOW
                  ",\"allow_stdin\":%s,\"offers\":%s,\"heal\":%s,\"commands\":%s,\"sees_all\":%s",
                  verb, terms->counter, terms->serial, terms->save, truth(terms->allow_stdin),
                  truth(terms->offers), truth(terms->heal), truth(terms->commands),
                  truth(terms->sees_all));
    if (event)
        buffer_printf(out, ",\"count\":%u,\"silent\":%s,\"store_history\":%s,\"statements\":%u",
                      event->count, truth(event->flags & EVENT_SILENT),
                      truth(event->flags & EVENT_IN_HISTORY),
                      event->flags & EVENT_INTERRUPTED ? event->undisturbed : 0);
    buffer_printf(out, "}");
}
