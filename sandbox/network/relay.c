#include "sandbox/network/relay.h"

#include "sandbox/network/allowlist.h"
#include "sandbox/network/http.h"
#include "sandbox/network/loopback.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

/* Further ones wait. Each has two descriptors, and most systems allow a process 1024. */
#define MAX_CONNECTIONS 256
#define CHUNK_SIZE (64 * KIB)
#define HEAD_SECONDS 60
#define CONNECT_SECONDS 15
#define PROBE_SECONDS 60

static sem_t room;

/* One direction of a connection. */
struct flow {
    int from, to;
    struct buffer bytes;
    bool ended;
    bool owes_close;    /* "Connection: close" has yet to follow the response's first line */
    struct buffer held; /* what has come of the response until then */
};

struct client {
    const struct relay *relay;
    uint16_t published; /* the port, for a connection from the host; else 0 */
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
    dprintf(RELAY_REFUSALS_FD, "%s\n", text);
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
        if (!allowlist_admits(self->relay->hosts, wanted, &address))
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

static void pass_on(struct client *self, bool outward)
{
    struct flow *up = &self->up;
    struct flow *down = &self->down;
    tune(up->from);
    tune(up->to);
    while (!(outward && self->relay->state->is_closed) && pump(down)) {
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
    if (self->relay->state->is_closed)
        answer_closed(self);
    else if (!allowlist_has(self->relay->hosts, wanted))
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
    aliases_resolve(&self->relay->state->aliases, &request.endpoint);
    int own = allowlist_names_loopback(self->relay->hosts)
                  ? loopback_connect(RELAY_LOOPBACK_FD, &request.endpoint)
                  : -1;
    self->up.to = self->down.from = own >= 0 ? own : reach_outside(self, &request.endpoint);
    if (self->up.to < 0)
        return;
    if (request.tunnel)
        buffer_printf(&self->down.bytes, "HTTP/1.1 200 Connection established\r\n\r\n");
    self->down.owes_close = !request.tunnel;
    pass_on(self, own < 0);
}

static void serve_published(struct client *self)
{
    self->up.to = self->down.from =
        loopback_connect(RELAY_LOOPBACK_FD, &(struct endpoint){"localhost", self->published});
    if (self->up.to < 0)
        break_off(self);
    else
        pass_on(self, true);
}

static void end_client(struct client *self)
{
    alloc_close_at(&self->up.from);
    alloc_close_at(&self->up.to);
    buffer_free(&self->up.bytes);
    buffer_free(&self->down.bytes);
    buffer_free(&self->down.held);
    sem_post(&room);
    free(self);
}

static void *run_client(void *context)
{
    struct client *self = context;
    (self->published ? serve_published : serve)(self);
    end_client(self);
    return NULL;
}

static void accept_client(const struct relay *relay, int listener, uint16_t published)
{
    sem_wait(&room);
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct client *client = alloc_zeroed(sizeof *client);
    *client = (struct client){relay, published, {.from = fd, .to = -1}, {.from = -1, .to = fd}};
    pthread_t thread;
    if (fd >= 0 && pthread_create(&thread, NULL, run_client, client) == 0)
        pthread_detach(thread);
    else
        end_client(client);
}

void relay_run(const struct relay *self)
{
    struct pollfd listeners[1 + RELAY_MAX_PUBLISHED];
    size_t count = 1 + self->ports->count;
    sem_init(&room, 0, MAX_CONNECTIONS);
    for (size_t i = 0; i < count; i++) {
        int fd = i ? RELAY_PUBLISHED_FD + (int)i - 1 : RELAY_LISTENER_FD;
        fcntl(fd, F_SETFL, O_NONBLOCK);
        listeners[i] = (struct pollfd){fd, POLLIN, 0};
    }
    for (;;) {
        poll(listeners, count, -1);
        for (size_t i = 0; i < count; i++)
            if (listeners[i].revents)
                accept_client(self, listeners[i].fd,
                              i ? (uint16_t)strtoul(self->ports->items[i - 1], NULL, 10) : 0);
    }
}
