/*
 * A kernel for one client that sends one request at a time. Each call runs the event loop until it
 * is over, and fails if the kernel ends or this process gets SIGINT, SIGTERM or SIGHUP.
 */
#pragma once

#include "kernel/client/kernel_manager.h"

struct blocking_client {
    /* Set by the owner. */
    const struct policy *policy;
    const struct strlist *flags;
    const char *folder; /* the kernel's working folder */
    /* Gets what the request publishes, but for its status. */
    void (*on_published)(void *context, const struct client_message *message);
    void *context;
    /* For the owner to read. */
    struct loop *loop;
    struct kernel_manager *manager;
    int signal;                    /* the first that has come, or 0 */
    struct buffer info;            /* the kernel's */
    struct client_request request; /* the latest */
    /* The client's own. */
    struct watch signals;
    struct timer grace;
    bool ready, is_asking;
    char *loss; /* why the kernel is gone, or NULL */
};

int blocking_client_open(struct blocking_client *self, struct error *error);
/* Starts a kernel with no past, in place of the present one. */
int blocking_client_start(struct blocking_client *self, struct error *error);
/* Waits for the reply and for all output. A signal interrupts the request. */
int blocking_client_ask(struct blocking_client *self, const char *type, struct slice metadata,
                        struct slice content, struct error *error);
/* Whether the latest reply has the status "ok". */
bool blocking_client_succeeded(const struct blocking_client *self);
void blocking_client_close(struct blocking_client *self);
