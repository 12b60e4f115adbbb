#include "sandbox/network/proxy.h"

#include "sandbox/network/allowlist.h"
#include "sandbox/network/http.h"
#include "sandbox/network/loopback.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Further ones wait. Each has two descriptors, and most systems allow a process 1024. */
#define MAX_CONNECTIONS 256
#define CHUNK_SIZE (64 * KIB)
#define HEAD_SECONDS 60
#define CONNECT_SECONDS 15
#define PROBE_SECONDS 60
#define RESTART_DELAY (100 * MSEC)

enum { LISTENER_FD = 3, REFUSALS_FD, LOOPBACK_FD };

/* Each process has a copy. The proxy must not get to choose what the launcher kills or closes. */
struct proxy {
    atomic_bool *closed; /* in memory that both share */
    const struct strlist *hosts;
    sem_t room;
    pid_t pid;
    int listener, refusals[2];
    struct loopback loopback;
    struct loop *loop;
    const struct idmap *ids;
    struct watch deaths[2]; /* its own process's and the loopback's */
    struct timer restart;
};

/* One direction of a connection. */
struct flow {
    int from, to;
    struct buffer bytes;
    bool ended;
    bool owes_close;    /* "Connection: close" has yet to follow the response's first line */
    struct buffer held; /* what has come of the response until then */
};

struct client {
    struct proxy *proxy;
    struct flow up, down;
};

static void set_patience(int fd, int option, time_t seconds)
{
    setsockopt(fd, SOL_SOCKET, option, &(struct timeval){.tv_sec = seconds},
               sizeof(struct timeval));
}

/* Closing with a body still unread would reset the connection, and lose the answer. */
static void hang_up(struct client *self)
{
    shutdown(self->up.from, SHUT_WR);
    set_patience(self->up.from, SO_RCVTIMEO, 1);
    while (buffer_read(&self->up.bytes, self->up.from, CHUNK_SIZE) > 0)
        buffer_clear(&self->up.bytes);
}

/* The reason is in the status line too, since that is all that clients show for a tunnel. */
static void answer(struct client *self, int status, const char *reason)
{
    dprintf(self->up.from,
            "HTTP/1.1 %d Redoubt: %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
            "Connection: close\r\n\r\nRedoubt: %s\n",
            status, reason, strlen("Redoubt: \n") + strlen(reason), reason);
    hang_up(self);
}

/*
 * A replay must fail here. Code that ignores the status would take a body for the server's, so the
 * body never comes. A reset would do as well, but wget retries after one for minutes.
 */
static void answer_closed(struct client *self)
{
    dprintf(self->up.from,
            "HTTP/1.1 403 Redoubt: the network is closed while earlier cells are re-run\r\n"
            "Transfer-Encoding: chunked\r\nConnection: close\r\n\r\n");
    hang_up(self);
}

static void refuse(struct client *self, const struct endpoint *wanted,
                   const struct endpoint *lacking)
{
    AUTO_FREE char *text = endpoint_text(lacking);
    AUTO_FREE char *reason =
        wanted == lacking
            ? alloc_format("%s is not allowed; add --allow-host %s", text, text)
            : alloc_format("%s leads to an address that is not public; add --allow-host %s",
                           wanted->host, text);
    dprintf(REFUSALS_FD, "%s\n", text);
    answer(self, 403, reason);
}

static int connect_to(const struct addrinfo *address)
{
    AUTO_CLOSE int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_patience(fd, SO_SNDTIMEO, CONNECT_SECONDS);
    return fd >= 0 && connect(fd, address->ai_addr, address->ai_addrlen) == 0 ? take_fd(&fd) : -1;
}

/* It connects to the very address that it has checked. If it cannot, it answers the client. */
static int reach(struct client *self, const struct endpoint *wanted)
{
    AUTO_FREE char *port = alloc_format("%u", wanted->port);
    struct addrinfo *found = NULL;
    int code =
        getaddrinfo(wanted->host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    const char *cause = code ? gai_strerror(code) : NULL;
    struct endpoint forbidden = {0};
    int fd = -1;
    for (const struct addrinfo *each = code ? NULL : found; each && fd < 0; each = each->ai_next) {
        struct endpoint address = endpoint_of_address(each->ai_addr);
        if (!allowlist_admits(self->proxy->hosts, wanted, &address))
            forbidden = address;
        else if ((fd = connect_to(each)) < 0)
            cause = strerrordesc_np(errno == EINPROGRESS ? ETIMEDOUT : errno);
    }
    if (!code)
        freeaddrinfo(found);
    if (fd < 0 && cause) {
        AUTO_FREE char *reason = alloc_format("cannot reach %s: %s", wanted->host, cause);
        answer(self, 502, reason);
    } else if (fd < 0) {
        refuse(self, wanted, &forbidden);
    }
    return fd;
}

static void insert_close(struct flow *flow)
{
    struct slice rest = buffer_slice(&flow->held);
    flow->owes_close = !http_take_response(&rest, &flow->bytes) && !flow->ended;
    if (!flow->owes_close)
        buffer_append(&flow->bytes, rest);
    buffer_consume(&flow->held, buffer_size(&flow->held) - (flow->owes_close ? rest.size : 0));
}

static bool is_over(const struct flow *flow)
{
    return flow->ended && !buffer_size(&flow->bytes);
}

/* Moves what it can. Returns false if the connection is broken. */
static bool pump(struct flow *flow)
{
    if (is_over(flow))
        return true;
    if (!buffer_size(&flow->bytes)) {
        ssize_t count =
            buffer_read(flow->owes_close ? &flow->held : &flow->bytes, flow->from, CHUNK_SIZE);
        if (count < 0 && count != -EAGAIN)
            return false;
        flow->ended = count == 0;
        if (flow->owes_close)
            insert_close(flow);
    }
    if (buffer_write(&flow->bytes, flow->to) < 0)
        return false;
    if (is_over(flow))
        shutdown(flow->to, SHUT_WR);
    return true;
}

static struct pollfd wait_for(const struct flow *flow)
{
    return buffer_size(&flow->bytes) ? (struct pollfd){flow->to, POLLOUT, 0}
                                     : (struct pollfd){flow->from, flow->ended ? 0 : POLLIN, 0};
}

/* The probes find a client that has given up on a silent server, and free its place. */
static void tune(int fd)
{
    fcntl(fd, F_SETFL, O_NONBLOCK);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){PROBE_SECONDS}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
}

/* So that the client raises an error, and takes nothing for a whole response that is not one. */
static void break_off(struct client *self)
{
    setsockopt(self->up.from, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
               sizeof(struct linger));
}

static void relay(struct client *self, bool outward)
{
    struct flow *up = &self->up;
    struct flow *down = &self->down;
    tune(up->from);
    tune(up->to);
    while (!(outward && *self->proxy->closed) && pump(down)) {
        /* A server that wants no more of a request may still have said why. */
        if (!pump(up)) {
            up->ended = true;
            buffer_clear(&up->bytes);
        }
        struct pollfd waits[] = {wait_for(up), wait_for(down)};
        if ((is_over(up) && is_over(down)) || poll(waits, COUNT_OF(waits), -1) < 0 ||
            (is_over(up) && waits[0].revents) || (is_over(down) && waits[1].revents))
            return;
    }
    break_off(self);
}

/* Leaves in the upward flow all that the server is to get so far. */
static bool read_request(struct client *self, struct http_request *request)
{
    AUTO_BUFFER received = {0};
    struct error error;
    set_patience(self->up.from, SO_RCVTIMEO, HEAD_SECONDS);
    while (buffer_read(&received, self->up.from, CHUNK_SIZE) > 0) {
        struct slice bytes = buffer_slice(&received);
        int taken = http_take_request(&bytes, request, &self->up.bytes, &error);
        if (taken < 0)
            answer(self, 400, error.text);
        else if (taken)
            buffer_append(&self->up.bytes, bytes);
        if (taken)
            return taken > 0;
    }
    return false;
}

static int reach_outside(struct client *self, const struct endpoint *wanted)
{
    if (*self->proxy->closed)
        answer_closed(self);
    else if (!allowlist_has(self->proxy->hosts, wanted))
        refuse(self, wanted, wanted);
    else
        return reach(self, wanted);
    return -1;
}

static void serve(struct client *self)
{
    struct http_request request;
    if (!read_request(self, &request))
        return;
    int own = loopback_connect(&self->proxy->loopback, &request.endpoint);
    self->up.to = self->down.from = own >= 0 ? own : reach_outside(self, &request.endpoint);
    if (self->up.to < 0)
        return;
    if (request.tunnel)
        buffer_printf(&self->down.bytes, "HTTP/1.1 200 Connection established\r\n\r\n");
    self->down.owes_close = !request.tunnel;
    relay(self, own < 0);
}

static void end_client(struct client *self)
{
    alloc_close_at(&self->up.from);
    alloc_close_at(&self->up.to);
    buffer_free(&self->up.bytes);
    buffer_free(&self->down.bytes);
    buffer_free(&self->down.held);
    sem_post(&self->proxy->room);
    free(self);
}

static void *run_client(void *context)
{
    serve(context);
    end_client(context);
    return NULL;
}

static _Noreturn void accept_clients(struct proxy *self)
{
    sem_init(&self->room, 0, MAX_CONNECTIONS);
    for (;;) {
        sem_wait(&self->room);
        int fd = accept4(LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
        struct client *client = alloc_zeroed(sizeof *client);
        *client = (struct client){self, {.from = fd, .to = -1}, {.from = -1, .to = fd}};
        pthread_t thread;
        if (fd >= 0 && pthread_create(&thread, NULL, run_client, client) == 0)
            pthread_detach(thread);
        else
            end_client(client);
    }
}

/* It keeps none of the launcher's other descriptors, which reach into the sandbox and its files. */
static bool keep_only(int *fds, int count)
{
    for (int i = 0; i < count; i++)
        if ((fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, LISTENER_FD + count)) < 0)
            return false;
    for (int i = 0; i < count; i++)
        if (dup2(fds[i], LISTENER_FD + i) < 0)
            return false;
    return close_range((unsigned)(LISTENER_FD + count), ~0U, 0) == 0;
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

static int spawn(struct proxy *self, struct error *error)
{
    if (allowlist_names_loopback(self->hosts) &&
        loopback_start(&self->loopback, self->listener, self->ids, error) < 0)
        return -EIO;
    pid_t launcher = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(error, "cannot start the proxy");
    if (pid == 0) {
        int fds[] = {self->listener, self->refusals[1], self->loopback.channel};
        self->loopback.channel = LOOPBACK_FD;
        if (keep_only(fds, self->loopback.pid ? 3 : 2) && settle_in(self->ids, launcher))
            accept_clients(self);
        _exit(EXIT_FAILURE);
    }
    self->pid = pid;
    const pid_t pids[] = {pid, self->loopback.pid};
    for (size_t i = 0; i < COUNT_OF(pids) && pids[i]; i++) {
        int process = pidfd_open(pids[i], 0);
        loop_watch(self->loop, &self->deaths[i], process, process < 0 ? 0 : EPOLLIN);
    }
    return 0;
}

static void end_processes(struct proxy *self)
{
    for (struct watch *each = self->deaths; each < self->deaths + COUNT_OF(self->deaths); each++) {
        AUTO_CLOSE int process = each->events ? each->fd : -1;
        loop_watch(self->loop, each, process, 0);
    }
    if (self->pid) {
        kill(self->pid, SIGKILL);
        waitpid(self->pid, NULL, 0);
    }
    loopback_stop(&self->loopback);
    self->pid = 0;
    self->loopback = (struct loopback){0};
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

struct proxy *proxy_start(struct loop *loop, int listener, const struct strlist *hosts,
                          const struct idmap *ids, struct error *error)
{
    struct proxy *proxy = alloc_zeroed(sizeof *proxy);
    struct watch death = {.callback = on_death, .context = proxy};
    *proxy = (struct proxy){.hosts = hosts,
                            .loop = loop,
                            .ids = ids,
                            .listener = listener,
                            .refusals = {-1, -1},
                            .deaths = {death, death},
                            .restart = {.callback = restart, .context = proxy}};
    proxy->closed = mmap(NULL, sizeof *proxy->closed, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (proxy->closed == MAP_FAILED || pipe2(proxy->refusals, O_CLOEXEC | O_NONBLOCK) < 0)
        error_errno(error, "cannot start the proxy");
    else if (spawn(proxy, error) == 0)
        return proxy;
    proxy_stop(proxy);
    return NULL;
}

void proxy_set_closed(struct proxy *self, bool closed)
{
    if (self)
        *self->closed = closed;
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
    alloc_close_at(&self->listener);
    alloc_close_at(&self->refusals[0]);
    alloc_close_at(&self->refusals[1]);
    if (self->closed != MAP_FAILED)
        munmap(self->closed, sizeof *self->closed);
    free(self);
}
