#include "kernel/mcp/mcp.h"

#include "kernel/mcp/methods.h"

#include <sys/epoll.h>

/* For the calls in flight when the input ends. Clients send SIGTERM after 2 s. */
#define DRAIN_PATIENCE (1500 * MSEC)
/* For their interrupts to reach the kernels, since the user's own one lives on. */
#define CLOSE_PATIENCE (300 * MSEC)

struct mcp {
    enum { MCP_JOINING, MCP_SERVING, MCP_DRAINING, MCP_CLOSING } phase;
    struct loop *loop;
    struct stdio stdio;
    struct rpc_reader reader;
    struct session_table table;
    struct watch signals;
    struct timer patience;
    struct error *error;
    int result;
};

static void begin_serving(struct mcp *self)
{
    self->phase = MCP_SERVING;
    stdio_set_reading(&self->stdio, true);
}

static void check_joined(struct mcp *self, const struct mcp_session *session)
{
    if (session->state == MCP_SESSION_READY) {
        begin_serving(self);
    } else if (session->state == MCP_SESSION_EMPTY) {
        self->result = error_set(self->error, "--existing: %s", session->failure.text);
        loop_quit(self->loop);
    }
}

static void on_change(void *context)
{
    struct mcp *self = context;
    if (self->phase == MCP_JOINING)
        check_joined(self, self->table.sessions);
    else if (self->phase != MCP_SERVING && !session_table_has_calls(&self->table))
        loop_quit(self->loop);
    else if (self->phase == MCP_DRAINING && session_table_is_starting(&self->table))
        loop_stop_timer(self->loop, &self->patience);
    else if (self->phase == MCP_DRAINING && !self->patience.running)
        loop_start_timer(self->loop, &self->patience, DRAIN_PATIENCE);
}

static void close_down(void *context)
{
    struct mcp *self = context;
    if (self->phase == MCP_CLOSING) {
        loop_quit(self->loop);
        return;
    }
    self->phase = MCP_CLOSING;
    stdio_set_reading(&self->stdio, false);
    loop_watch(self->loop, &self->signals, self->signals.fd, 0);
    session_table_abandon(&self->table, "the server was shut down before this call had ended");
    loop_start_timer(self->loop, &self->patience, CLOSE_PATIENCE);
    on_change(self);
}

static void on_broken(void *context)
{
    struct mcp *self = context;
    if (self->phase != MCP_CLOSING)
        close_down(self);
}

static void on_input(void *context, struct slice bytes)
{
    struct mcp *self = context;
    /* The last line may lack its newline. */
    struct slice rest = bytes.size ? bytes : SLICE("\n");
    for (struct rpc_message message; rpc_take(&self->reader, &rest, &message);)
        methods_serve(&self->table, &message);
    if (bytes.size)
        return;
    self->phase = MCP_DRAINING;
    on_change(self);
}

static void on_drained(void *context)
{
    struct mcp *self = context;
    for (struct mcp_session *session = self->table.sessions; session; session = session->next)
        if (session->calls)
            mcp_session_advance_soon(session);
}

int mcp_serve(const struct mcp_settings *settings, struct error *error)
{
    AUTO_CLOSE int signals = loop_open_signals();
    if (signals < 0)
        return error_errno(error, "cannot watch for signals");
    struct loop *loop = loop_new(error);
    if (!loop)
        return -ENOMEM;
    struct mcp self = {
        .loop = loop,
        .stdio = {.loop = loop,
                  .on_input = on_input,
                  .on_drained = on_drained,
                  .on_broken = on_broken,
                  .context = &self},
        .table.server = {loop, &self.stdio, settings, on_change, &self, session_table_add_forks},
        .signals = {.callback = close_down, .context = &self},
        .patience = {.callback = close_down, .context = &self},
        .error = error,
    };
    stdio_open(&self.stdio);
    loop_watch(loop, &self.signals, signals, EPOLLIN);
    if (settings->existing) {
        self.table.sessions = mcp_session_new(&self.table.server, MCP_SESSION_DEFAULT_NAME);
        mcp_session_open(self.table.sessions);
    } else {
        begin_serving(&self);
    }
    loop_run(loop);
    /* A batch may be waiting for a cell that has not yielded. */
    for (struct mcp_session *session = self.table.sessions; session; session = session->next)
        for (struct call *call = session->calls; call; call->batch = NULL, call = call->next)
            batch_release(call->batch);
    stdio_close(&self.stdio);
    session_table_free(&self.table);
    rpc_free(&self.reader);
    loop_free(loop);
    return self.result;
}
