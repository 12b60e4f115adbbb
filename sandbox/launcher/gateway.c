#include "sandbox/launcher/gateway.h"

#include "sandbox/launcher/connects.h"
#include "sandbox/network/dns.h"

#include <poll.h>
#include <sys/epoll.h>

/* A handle hangs up when the sandbox has ended. */
static bool is_open(struct gateway *self, struct watch *watch)
{
    struct pollfd state = {watch->fd, POLLIN, 0};
    poll(&state, 1, 0);
    if (state.revents & POLLHUP)
        loop_watch(self->loop, watch, watch->fd, 0);
    return state.revents == POLLIN;
}

static void on_lookup(void *context)
{
    struct gateway *self = context;
    struct aliases *aliases = self->leads_connections ? proxy_aliases(self->proxy) : NULL;
    struct endpoint wanted;
    if (is_open(self, &self->lookups) &&
        dns_answer(self->lookups.fd, &self->spec->hosts, aliases, &wanted) && !self->is_closed)
        status_report_add_refused(self->status, wanted.host);
}

static void on_connect(void *context)
{
    struct gateway *self = context;
    if (is_open(self, &self->connects))
        connects_serve(self->connects.fd, &self->spec->hosts);
}

int gateway_start(struct gateway *self, int handles[HANDLE_COUNT], int loopback,
                  const struct idmap *ids, struct error *error)
{
    AUTO_CLOSE int channel = loopback;
    self->leads_connections = loopback >= 0 || handles[HANDLE_CONNECTS] >= 0;
    self->lookups = (struct watch){.callback = on_lookup, .context = self};
    self->connects = (struct watch){.callback = on_connect, .context = self};
    loop_watch(self->loop, &self->lookups, handles[HANDLE_DNS], EPOLLIN);
    if (handles[HANDLE_CONNECTS] >= 0)
        loop_watch(self->loop, &self->connects, handles[HANDLE_CONNECTS], EPOLLIN);
    if (handles[HANDLE_PROXY] < 0)
        return 0;
    struct proxy_options options = {&self->spec->hosts, &self->spec->ports, ids,
                                    take_fd(&handles[HANDLE_PROXY]), take_fd(&channel)};
    return (self->proxy = proxy_start(self->loop, &options, error)) ? 0 : -EIO;
}

void gateway_set_closed(struct gateway *self, bool is_closed)
{
    self->is_closed = is_closed;
    proxy_set_closed(self->proxy, is_closed);
}

void gateway_report(struct gateway *self)
{
    AUTO_STRLIST refused = {0};
    proxy_take_refusals(self->proxy, &refused);
    for (size_t i = 0; i < refused.count; i++)
        status_report_add_refused(self->status, refused.items[i]);
}

void gateway_stop(struct gateway *self)
{
    gateway_report(self);
    proxy_stop(self->proxy);
    self->proxy = NULL;
    loop_watch(self->loop, &self->lookups, self->lookups.fd, 0);
    loop_watch(self->loop, &self->connects, self->connects.fd, 0);
}
