/* The main shell and the subshells. Each takes its own requests in order. */
#pragma once

#include "kernel/jupyter/request.h"

#include <jansson.h>

#define SHELLS_MAX_SUBSHELLS 1024

struct shell {
    struct shell *next;
    char id[WIRE_ID_SIZE]; /* empty for the main one */
    struct request_queue queue;
    unsigned running; /* its requests that are with the session */
    bool is_deleted;
    /* A failed cell whose reply is held back, while the cells that were sent with it arrive. */
    struct held_reply {
        struct request *request;
        struct buffer metadata, content;
        usec_t since, due;
    } held;
};

/* All zeroes has only the main one. */
struct shells {
    struct shell main; /* the others follow it */
    size_t count;      /* of subshells */
    bool was_main;     /* the last turn was its own */
};

/* Returns NULL at the limit. */
struct shell *shells_create(struct shells *self);
/* `id` is a JSON string, or null or empty for the main one. Returns NULL if there is none. */
struct shell *shells_find(struct shells *self, struct slice id);
/* What it has queued is aborted. */
void shells_delete(struct shell *shell);
/* Frees those that are deleted and have nothing left to answer. */
void shells_sweep(struct shells *self);
/* The ids, as an array. */
json_t *shells_list(const struct shells *self);
/* The memory that their queues hold, roughly. */
size_t shells_queued(const struct shells *self);
/* The one whose request is next in an idle session, or NULL. Run All does not hold up the others.
 */
struct shell *shells_choose(struct shells *self);
void shells_free(struct shells *self);
