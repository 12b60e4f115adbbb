#include "sandbox/network/proxy.h"

#include "sandbox/network/allowlist.h"
#include "sandbox/network/loopback.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define RESTART_DELAY (100 * MSEC)
#define HOST_ADDRESS "127.0.0.1"

struct proxy {
    struct proxy_options options;
    struct relay relay;
    int refusals[2];
    int published[RELAY_MAX_PUBLISHED];
    struct loop *loop;
    pid_t pids[2]; /* its own process and the loopback's, or 0 */
    struct watch deaths[2];
    struct timer restart;
};

/* It keeps none of the launcher's other descriptors, which reach into the sandbox and its files. */
static bool keep_only(int *fds, int count)
{
    for (int i = 0; i < count; i++)
        if ((fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, RELAY_LISTENER_FD + count)) < 0)
            return false;
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], RELAY_LISTENER_FD + i) < 0)
            return false;
    return close_range((unsigned)(RELAY_LISTENER_FD + count), ~0U, 0) == 0;
}

static bool settle_in(const struct idmap *ids, pid_t launcher)
{
    struct idmap outside = *ids;
    outside.uid = ids->host_uid;
    outside.gid = ids->host_gid;
    return idmap_assume(&outside, ERROR_IGNORED) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           getppid() == launcher;
}

static _Noreturn void run(struct proxy *self, int loopback, pid_t launcher)
{
    int fds[3 + RELAY_MAX_PUBLISHED] = {self->options.listener, self->refusals[1], loopback};
    memcpy(fds + 3, self->published, sizeof self->published);
    if (keep_only(fds, 3 + (int)self->relay.ports->count) && settle_in(self->options.ids, launcher))
        relay_run(&self->relay);
    _exit(EXIT_FAILURE);
}

static int spawn(struct proxy *self, struct error *error)
{
    const struct proxy_options *options = &self->options;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(error, "cannot create a socket pair");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    pid_t launcher = getpid();
    if (options->loopback < 0 &&
        (allowlist_names_loopback(options->hosts) || options->ports->count))
        self->pids[1] = loopback_start(theirs, options->listener, options->ids);
    if (self->pids[1] < 0 || (self->pids[0] = fork()) < 0)
        return error_errno(error, "cannot start the proxy");
    if (self->pids[0] == 0)
        run(self, options->loopback < 0 ? ours : options->loopback, launcher);
    for (size_t i = 0; i < COUNT_OF(self->pids) && self->pids[i]; i++) {
        int process = pidfd_open(self->pids[i], 0);
        loop_watch(self->loop, &self->deaths[i], process, process < 0 ? 0 : EPOLLIN);
    }
    return 0;
}

static void end_processes(struct proxy *self)
{
    for (size_t i = 0; i < COUNT_OF(self->pids); i++) {
        AUTO_CLOSE int process = self->deaths[i].events ? self->deaths[i].fd : -1;
        loop_watch(self->loop, &self->deaths[i], process, 0);
        if (self->pids[i] > 0) {
            kill(self->pids[i], SIGKILL);
            waitpid(self->pids[i], NULL, 0);
        }
        self->pids[i] = 0;
    }
}

/* Connections wait at the listener meanwhile. */
static void on_death(void *context)
{
    struct proxy *proxy = context;
    end_processes(proxy);
    loop_start_timer(proxy->loop, &proxy->restart, RESTART_DELAY);
}

static void restart(void *context)
{
    struct error error;
    if (spawn(context, &error) < 0)
        on_death(context);
}

/* Each has its own number on the host too, if that is free. */
static bool publish(struct proxy *self)
{
    bool is_done = true;
    for (size_t i = 0; i < RELAY_MAX_PUBLISHED; i++)
        self->published[i] = -1;
    for (size_t i = 0; is_done && i < self->relay.ports->count; i++) {
        uint16_t port = (uint16_t)strtoul(self->relay.ports->items[i], NULL, 10);
        int listener = address_listen(HOST_ADDRESS, port);
        self->published[i] = listener < 0 ? address_listen(HOST_ADDRESS, 0) : listener;
        is_done = self->published[i] >= 0;
    }
    return is_done;
}

struct proxy *proxy_start(struct loop *loop, const struct proxy_options *options,
                          struct error *error)
{
    struct proxy *proxy = alloc_zeroed(sizeof *proxy);
    struct watch death = {.callback = on_death, .context = proxy};
    struct relay_state *state =
        mmap(NULL, sizeof *state, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    *proxy = (struct proxy){.options = *options,
                            .relay = {state, options->hosts, options->ports},
                            .loop = loop,
                            .refusals = {-1, -1},
                            .deaths = {death, death},
                            .restart = {.callback = restart, .context = proxy}};
    if (!publish(proxy) || state == MAP_FAILED ||
        pipe2(proxy->refusals, O_CLOEXEC | O_NONBLOCK) < 0)
        error_errno(error, "cannot start the proxy");
    else if (spawn(proxy, error) == 0)
        return proxy;
    proxy_stop(proxy);
    return NULL;
}

void proxy_set_closed(struct proxy *self, bool closed)
{
    if (self)
        self->relay.state->is_closed = closed;
}

struct aliases *proxy_aliases(struct proxy *self)
{
    return self ? &self->relay.state->aliases : NULL;
}

void proxy_describe_ports(const struct proxy *self, struct buffer *out)
{
    for (size_t i = 0; self && i < self->relay.ports->count; i++)
        buffer_printf(
            out, "%sPort %s of the sandbox is at http://" HOST_ADDRESS ":%u/ on the host.",
            i ? " " : "", self->relay.ports->items[i], address_find_port(self->published[i]));
}

void proxy_take_refusals(struct proxy *self, struct strlist *refused)
{
    AUTO_BUFFER text = {0};
    if (self)
        buffer_read(&text, self->refusals[0], 64 * KIB); /* all that a pipe holds */
    for (struct slice lines = buffer_slice(&text), line; slice_take_line(&lines, &line);)
        strlist_adopt(refused, slice_copy(line));
}

void proxy_stop(struct proxy *self)
{
    if (!self)
        return;
    end_processes(self);
    loop_stop_timer(self->loop, &self->restart);
    alloc_close_at(&self->options.listener);
    alloc_close_at(&self->options.loopback);
    alloc_close_at(&self->refusals[0]);
    alloc_close_at(&self->refusals[1]);
    for (size_t i = 0; i < RELAY_MAX_PUBLISHED; i++)
        alloc_close_at(&self->published[i]);
    if (self->relay.state != MAP_FAILED)
        munmap(self->relay.state, sizeof *self->relay.state);
    free(self);
}
