#include "kernel/session/order.h"

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void append_run(struct buffer *out, const char *verb, const struct execution *execution,
                       uint32_t counter, bool allow_stdin)
{
    buffer_printf(out,
                  "{\"do\":\"%s\",\"counter\":%u,\"count\":%u,\"silent\":%s,\"store_history\":%s,"
                  "\"allow_stdin\":%s,\"statements\":%u}",
                  verb, counter, execution->count, truth(execution->silent),
                  truth(execution->store_history), truth(allow_stdin),
                  execution->outcome == EXECUTION_INTERRUPTED ? execution->undisturbed : 0);
}

void order_message(struct buffer *out, const char *type)
{
    buffer_printf(out, "{\"do\":\"%s\"}", type);
}

void order_execute(struct buffer *out, const struct execution *execution, uint32_t counter,
                   bool allow_stdin)
{
    append_run(out, "execute_request", execution, counter, allow_stdin);
}

void order_replay(struct buffer *out, const struct execution *execution)
{
    append_run(out, "replay", execution, execution->count + !execution->store_history,
               buffer_size(&execution->answers) > 0);
}

void order_detach(struct buffer *out)
{
    order_message(out, "detach");
}

void order_verify(struct buffer *out)
{
    order_message(out, "verify");
}
