/*
 * The addresses that a sandbox's sockets are bound to. A port is only a name here: the real one is
 * on the host's loopback, has another number, and takes only what comes from the broker's sockets.
 */
#pragma once

#include "sandbox/network/address.h"

#include <sys/stat.h>

struct server {
    ino_t inode;
    union address shown; /* what the sandbox has asked for */
    socklen_t size;
    uint16_t port; /* the real one; 0 for a Unix socket */
};

/* All zeroes is none. */
struct servers {
    struct server *items;
    size_t count;
};

/* A TCP socket that takes nothing else either, should it be made to listen without an address. */
int servers_make_socket(int family, int flags);
/* Returns a socket for a loopback address, or a negative errno. A port of 0 gets a free one. */
int servers_bind(struct servers *self, union address shown, socklen_t size);
/* Notes the name of a Unix socket. */
void servers_add(struct servers *self, int socket, const union address *shown, socklen_t size);
const struct server *servers_find_socket(const struct servers *self, ino_t inode);
/* A connection to the one that listens on that port, or -1. */
int servers_connect(void *servers, const union address *address);
