/* The answers to getpass, which are kept only in memory, so that they can be taken out of text. */
#pragma once

#include "common/strlist.h"
#include "kernel/worker/decode.h"

/* A shorter one cannot be told from other text. */
#define PASSWORDS_MIN_SIZE 4

/* All zeroes is none. */
struct passwords {
    struct strlist forms; /* each as it is, and as it may be escaped */
};

/* `answer` is a JSON string. */
void passwords_add(struct passwords *self, struct slice answer);
/* In the values of an object, but for its "status" and for the types and pictures in its "data". */
struct slice passwords_hide_in_json(const struct passwords *self, struct slice object,
                                    struct buffer *room);
/* In its errors, or `in_all` its output. */
void passwords_hide_in_message(const struct passwords *self, bool in_all,
                               struct worker_message *message, struct buffer *room);
void passwords_free(struct passwords *self);
