/* One request of a client, from its arrival to its `idle`, and a queue of them. */
#pragma once

#include "kernel/session/session.h"
#include "kernel/transport/transport.h"

struct request {
    struct job job; /* first, so that a job leads back to its request */
    struct request *next;
    struct shell *shell; /* NULL for one that is served at once */
    uint64_t arrival;    /* its place among all that have been queued */
    enum channel channel;
    struct packet packet;
    struct wire wire;
    struct buffer header;  /* as it is echoed: the client's bytes, made valid UTF-8 */
    struct buffer message; /* what the job points to */
    struct wire_date started;
    bool is_announced; /* it has had its `busy` */
    /* For an execute_request. */
    uint32_t count;
    bool stop_on_error;
    bool aborted;
    bool has_rerun; /* clients have been told that its output is another cell's */
};

/* All zeroes is an empty one. */
struct request_queue {
    struct request *first, *last;
    size_t size; /* the memory that they hold, roughly */
};

/* Takes over the packet. Returns NULL for a bad one. */
struct request *request_new(struct transport *transport, enum channel channel,
                            struct packet *packet);
void request_free(struct request *self);
/* Checks what the signature does not: that the request has a bearable size and is JSON. */
int request_check(const struct request *self, struct error *error);
struct slice request_header(const struct request *self);
/* A member of the content, as jsontext_member gives it. */
struct slice request_field(const struct request *self, const char *key);
/* Fills in the part of the job that all kinds have. */
void request_make_job(struct request *self, uint32_t id, enum job_kind kind);
/* Does nothing for a message that has no reply, like comm_msg. */
void request_reply(const struct request *self, struct transport *transport, struct slice metadata,
                   struct slice content);

void request_queue_push(struct request_queue *queue, struct request *request);
/* For one that has been taken, and has to wait after all. */
void request_queue_put_back(struct request_queue *queue, struct request *request);
/* Removes the first request that is `wanted` (NULL: any). Returns NULL if there is none. */
struct request *request_queue_take(struct request_queue *queue,
                                   bool (*wanted)(const struct request *));
