#include "kernel/mcp/mcp.h"

#include "kernel/mcp/methods.h"

#include <errno.h>
#include <sys/epoll.h>

/* For the calls in flight when the input ends. Clients send SIGTERM after 2 s. */
#define DRAIN_PATIENCE (1500 * MSEC)
/* For their interrupts to reach the kernels, since the user's own one lives on. */
#define CLOSE_PATIENCE (300 * MSEC)

struct mcp {
    enum { MCP_JOINING, MCP_SERVING, MCP_DRAINING, MCP_CLOSING } phase;
    struct loop *loop;
    struct port port;
    struct rpc_reader reader;
    struct roster roster;
    struct watch signals;
    struct timer patience;
    struct error *error;
    int result;
};

static void begin_serving(struct mcp *self)
{
    self->phase = MCP_SERVING;
    port_set_reading(&self->port, true);
}

static void check_joined(struct mcp *self, const struct seat *seat)
{
    if (seat->state == SEAT_READY) {
        begin_serving(self);
    } else if (seat->state == SEAT_EMPTY) {
        self->result = error_set(self->error, "--existing: %s", seat->failure.text);
        loop_quit(self->loop);
    }
}

static void on_change(void *context)
{
    struct mcp *self = context;
    if (self->phase == MCP_JOINING)
        check_joined(self, self->roster.seats);
    else if (self->phase != MCP_SERVING && !roster_has_calls(&self->roster))
        loop_quit(self->loop);
    else if (self->phase == MCP_DRAINING && roster_is_starting(&self->roster))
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
    port_set_reading(&self->port, false);
    loop_watch(self->loop, &self->signals, self->signals.fd, 0);
    roster_abandon(&self->roster, "the server was shut down before this call had ended");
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
        methods_serve(&self->roster, &message);
    if (bytes.size)
        return;
    self->phase = MCP_DRAINING;
    on_change(self);
}

static void on_drained(void *context)
{
    struct mcp *self = context;
    for (struct seat *seat = self->roster.seats; seat; seat = seat->next)
        if (seat->calls)
            seat_advance_soon(seat);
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
        .port = {.loop = loop,
                 .on_input = on_input,
                 .on_drained = on_drained,
                 .on_broken = on_broken,
                 .context = &self},
        .roster.venue = {loop, &self.port, settings, on_change, &self},
        .signals = {.callback = close_down, .context = &self},
        .patience = {.callback = close_down, .context = &self},
        .error = error,
    };
    port_open(&self.port);
    loop_watch(loop, &self.signals, signals, EPOLLIN);
    if (settings->existing) {
        self.roster.seats = seat_new(&self.roster.venue, SEAT_DEFAULT_NAME);
        seat_open(self.roster.seats);
    } else {
        begin_serving(&self);
    }
    loop_run(loop);
    port_close(&self.port);
    roster_free(&self.roster);
    rpc_free(&self.reader);
    loop_free(loop);
    return self.result;
}
