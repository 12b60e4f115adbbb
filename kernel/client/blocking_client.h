/*
 * A kernel for one client that sends one request at a time. Each call runs the event loop until it
 * is over, and fails if the kernel ends or this process gets SIGINT, SIGTERM or SIGHUP.
 */
#pragma once

#include "kernel/client/kernel_manager.h"

struct driver {
    /* Set by the owner. */
    const struct policy *policy;
    const struct strlist *flags;
    const char *folder; /* the kernel's working folder */
    /* Gets what the request publishes, but for its status. */
    void (*on_published)(void *context, const struct client_message *message);
    void *context;
    /* For the owner to read. */
    struct loop *loop;
    struct remote *remote;
    int signal;                    /* the first that has come, or 0 */
    struct buffer info;            /* the kernel's */
    struct buffer reply, metadata; /* of the latest request */
    /* The driver's own. */
    struct watch signals;
    struct timer grace;
    uint64_t request;
    bool ready, replied, idle;
    char *loss; /* why the kernel is gone, or NULL */
};

int driver_open(struct driver *driver, struct error *error);
/* Starts a kernel with no past, in place of the present one. */
int driver_start(struct driver *driver, struct error *error);
/* Waits for the reply and for all output. A signal interrupts the request. */
int driver_ask(struct driver *driver, const char *type, struct slice metadata, struct slice content,
               struct error *error);
/* Whether the latest reply has the status "ok". */
bool driver_succeeded(const struct driver *driver);
void driver_close(struct driver *driver);
