#include "sandbox/network/proxy.h"

#include "common/units.h"
#include "sandbox/network/http.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Further ones wait. Each has two descriptors, and most systems allow a process 1024. */
#define MAX_CONNECTIONS 256
#define CHUNK_SIZE (64 * KIB)
#define HEAD_SECONDS 60
#define CONNECT_SECONDS 15

enum { LISTENER_FD = 3, REFUSALS_FD };

/* It is memory that both processes share. */
struct proxy {
    atomic_bool closed;
    const struct strlist *hosts;
    sem_t room;
    pid_t pid;
    int refusals;
};

/* One direction of a connection. */
struct flow {
    int from, to;
    struct buffer bytes;
    bool ended;
    bool owes_close; /* "Connection: close" has yet to follow the response's first line */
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

/* The reason is in the status line too, since that is all that clients show for a tunnel. */
static void answer(struct client *self, int status, const char *reason)
{
    int fd = self->up.from;
    dprintf(fd,
            "HTTP/1.1 %d Redoubt: %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
            "Connection: close\r\n\r\nRedoubt: %s\n",
            status, reason, strlen("Redoubt: \n") + strlen(reason), reason);
    /* Closing with a body still unread would reset the connection, and lose the answer. */
    shutdown(fd, SHUT_WR);
    set_patience(fd, SO_RCVTIMEO, 1);
    while (buffer_read(&self->up.bytes, fd, CHUNK_SIZE) > 0)
        buffer_clear(&self->up.bytes);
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
    struct slice rest = buffer_slice(&flow->bytes);
    struct slice line;
    if (!memchr(rest.data, '\n', rest.size) || !slice_take_line(&rest, &line))
        return;
    struct buffer marked = {0};
    buffer_append(&marked, line);
    buffer_append(&marked, SLICE("\nConnection: close\r\n"));
    buffer_append(&marked, rest);
    buffer_free(&flow->bytes);
    flow->bytes = marked;
    flow->owes_close = false;
}

/* Moves what it can, and says what it waits for. Returns false if the connection is broken. */
static bool pump(struct flow *flow, struct pollfd *wait)
{
    if (!flow->ended && !buffer_size(&flow->bytes)) {
        ssize_t count = buffer_read(&flow->bytes, flow->from, CHUNK_SIZE);
        if (count < 0 && count != -EAGAIN)
            return false;
        if (count > 0 && flow->owes_close)
            insert_close(flow);
        if ((flow->ended = count == 0))
            shutdown(flow->to, SHUT_WR);
    }
    if (buffer_write(&flow->bytes, flow->to) < 0)
        return false;
    *wait = buffer_size(&flow->bytes) ? (struct pollfd){flow->to, POLLOUT, 0}
                                      : (struct pollfd){flow->ended ? -1 : flow->from, POLLIN, 0};
    return true;
}

static void relay(struct client *self)
{
    const int ends[] = {self->up.from, self->up.to};
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        fcntl(ends[i], F_SETFL, O_NONBLOCK);
        setsockopt(ends[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        setsockopt(ends[i], SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    }
    struct pollfd waits[2];
    while (!self->proxy->closed && pump(&self->down, &waits[0]) && pump(&self->up, &waits[1]) &&
           !(self->up.ended && self->down.ended))
        poll(waits, COUNT_OF(waits), -1);
}

/* Leaves in the upward flow all that the server is to get so far. */
static bool read_request(struct client *self, struct http_request *request)
{
    AUTO_BUFFER struct buffer received = {0};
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

static void serve(struct client *self)
{
    struct http_request request;
    if (!read_request(self, &request))
        return;
    if (self->proxy->closed) {
        answer(self, 403, "the network is closed while earlier cells are re-run");
    } else if (!allowlist_has(self->proxy->hosts, &request.endpoint)) {
        refuse(self, &request.endpoint, &request.endpoint);
    } else if ((self->up.to = self->down.from = reach(self, &request.endpoint)) >= 0) {
        if (request.tunnel)
            buffer_printf(&self->down.bytes, "HTTP/1.1 200 Connection established\r\n\r\n");
        self->down.owes_close = !request.tunnel;
        relay(self);
    }
}

static void end_client(struct client *self)
{
    alloc_close_at(&self->up.from);
    alloc_close_at(&self->up.to);
    buffer_free(&self->up.bytes);
    buffer_free(&self->down.bytes);
    sem_post(&self->proxy->room);
    free(self);
}

static void *run_client(void *context)
{
    serve(context);
    end_client(context);
    return NULL;
}

static _Noreturn void accept_clients(struct proxy *proxy)
{
    sem_init(&proxy->room, 0, MAX_CONNECTIONS);
    for (;;) {
        sem_wait(&proxy->room);
        int fd = accept4(LISTENER_FD, NULL, NULL, SOCK_CLOEXEC);
        struct client *client = alloc_zeroed(sizeof *client);
        *client = (struct client){proxy, {.from = fd, .to = -1}, {.from = -1, .to = fd}};
        pthread_t thread;
        if (fd >= 0 && pthread_create(&thread, NULL, run_client, client) == 0)
            pthread_detach(thread);
        else
            end_client(client);
    }
}

/* It keeps none of the launcher's descriptors, which reach into the sandbox and its files. */
static bool settle_in(int listener, int refusals, const struct identity *identity, pid_t launcher)
{
    struct error ignored;
    struct identity outside = *identity;
    outside.uid = identity->host_uid;
    outside.gid = identity->host_gid;
    return dup2(listener, LISTENER_FD) >= 0 && dup2(refusals, REFUSALS_FD) >= 0 &&
           close_range(REFUSALS_FD + 1, ~0U, 0) == 0 && identity_assume(&outside, &ignored) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
           getppid() == launcher;
}

struct proxy *proxy_start(int listener, const struct strlist *hosts,
                          const struct identity *identity, struct error *error)
{
    int ends[2];
    struct proxy *proxy =
        mmap(NULL, sizeof *proxy, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t launcher = getpid();
    pid_t pid = proxy == MAP_FAILED || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0 ? -1 : fork();
    if (pid < 0) {
        error_errno(error, "cannot start the proxy");
        return NULL;
    }
    if (pid == 0) {
        proxy->hosts = hosts;
        if (settle_in(listener, ends[1], identity, launcher))
            accept_clients(proxy);
        shutdown(listener, SHUT_RDWR); /* so that clients are refused, and do not wait */
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    proxy->pid = pid;
    proxy->refusals = ends[0];
    return proxy;
}

void proxy_set_closed(struct proxy *proxy, bool closed)
{
    if (proxy)
        proxy->closed = closed;
}

void proxy_take_refusals(struct proxy *proxy, struct strlist *refused)
{
    AUTO_BUFFER struct buffer text = {0};
    if (proxy)
        buffer_read(&text, proxy->refusals, 64 * KIB); /* all that a pipe holds */
    for (struct slice lines = buffer_slice(&text), line; slice_take_line(&lines, &line);)
        strlist_adopt(refused, slice_copy(line));
}

void proxy_stop(struct proxy *proxy)
{
    if (!proxy)
        return;
    kill(proxy->pid, SIGKILL);
    waitpid(proxy->pid, NULL, 0);
    close(proxy->refusals);
    munmap(proxy, sizeof *proxy);
}
