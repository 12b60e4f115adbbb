#include "sandbox/broker/servers.h"

#include <netinet/tcp.h>
#include <stdio.h>

#define HOST "127.0.0.1"
/* No program sets this by chance, and no page in a browser can. */
#define TIME_TO_LIVE 255
#define MAX_SERVERS 4096
#define FIRST_FREE_PORT 32768
#define FREE_PORTS 28000

int servers_make_socket(int family, int flags)
{
    static const int least = TIME_TO_LIVE;
    AUTO_CLOSE int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    /* To change the device takes a capability, and confinement.c keeps the other two. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo") < 0 ||
        setsockopt(fd, IPPROTO_IP, IP_MINTTL, &least, sizeof least) < 0 ||
        (family == AF_INET6 &&
         setsockopt(fd, IPPROTO_IPV6, IPV6_MINHOPCOUNT, &least, sizeof least) < 0))
        return -errno;
    return take_fd(&fd);
}

/* Adds the inode of each of the host's listeners, between spaces. They come first in the table. */
static void list_listening(struct buffer *inodes)
{
    FILE *table = fopen("/proc/self/net/tcp", "re");
    char line[256];
    char state[3];
    char inode[24];
    buffer_printf(inodes, " ");
    for (bool is_head = true; table && fgets(line, sizeof line, table); is_head = false) {
        if (is_head)
            continue;
        if (sscanf(line, "%*s %*s %*s %2s %*s %*s %*s %*s %*s %23s", state, inode) != 2 ||
            strcmp(state, "0A") != 0)
            break;
        buffer_printf(inodes, "%s ", inode);
    }
    if (table)
        fclose(table);
}

static bool is_listening(const struct server *server, const struct buffer *inodes)
{
    AUTO_FREE char *word = alloc_format(" %ju ", (uintmax_t)server->inode);
    return slice_contains(buffer_slice(inodes), word);
}

/* The newest that listens there; with `family`, only one of that. */
static const struct server *find_port(const struct servers *self, in_port_t port, int family)
{
    AUTO_BUFFER inodes = {0};
    for (size_t i = self->count; i-- > 0;) {
        const struct server *each = &self->items[i];
        if (!each->port || each->shown.four.sin_port != port ||
            (family && each->shown.any.sa_family != family))
            continue;
        if (!buffer_size(&inodes))
            list_listening(&inodes);
        if (is_listening(each, &inodes))
            return each;
    }
    return NULL;
}

/* Nobody tells of a socket's end, so of the older half only those that listen on a port stay. */
static void make_room(struct servers *self)
{
    AUTO_BUFFER inodes = {0};
    size_t kept = 0;
    list_listening(&inodes);
    for (size_t i = 0; i < self->count; i++)
        if (i >= MAX_SERVERS / 2 ||
            (kept < MAX_SERVERS / 4 && is_listening(&self->items[i], &inodes)))
            self->items[kept++] = self->items[i];
    self->count = kept;
}

void servers_add(struct servers *self, int socket, const union address *shown, socklen_t size)
{
    struct stat status = {0};
    fstat(socket, &status);
    self->items = self->items ?: alloc_resize(NULL, MAX_SERVERS, sizeof *self->items);
    if (self->count == MAX_SERVERS)
        make_room(self);
    self->items[self->count++] =
        (struct server){status.st_ino, *shown, size,
                        shown->any.sa_family == AF_UNIX ? 0 : address_find_port(socket)};
}

int servers_bind(struct servers *self, union address shown, socklen_t size)
{
    static unsigned serial;
    union address real = address_of(HOST, 0);
    in_port_t *port = &shown.four.sin_port;
    if (*port && find_port(self, *port, shown.any.sa_family))
        return -EADDRINUSE;
    for (bool is_free = *port; !is_free; is_free = !find_port(self, *port, 0))
        *port = htons((uint16_t)(FIRST_FREE_PORT + serial++ % FREE_PORTS));
    AUTO_CLOSE int fd = servers_make_socket(AF_INET, 0);
    if (fd < 0 || bind(fd, &real.any, sizeof real.four) < 0)
        return fd < 0 ? fd : -errno;
    servers_add(self, fd, &shown, size);
    return take_fd(&fd);
}

const struct server *servers_find_socket(const struct servers *self, ino_t inode)
{
    for (size_t i = self->count; i-- > 0;)
        if (self->items[i].inode == inode)
            return &self->items[i];
    return NULL;
}

int servers_connect(void *servers, const union address *address)
{
    const struct servers *self = servers;
    const struct server *server = find_port(self, address->four.sin_port, 0);
    if (!server)
        return -1;
    union address real = address_of(HOST, server->port);
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    setsockopt(fd, IPPROTO_IP, IP_TTL, &(int){TIME_TO_LIVE}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return address_connect(fd, &real);
}
