/* The wire format of a Jupyter message, apart from any socket. */
#pragma once

#include "kernel/transport/signer.h"

#define WIRE_PROTOCOL_VERSION "5.5"
#define WIRE_DELIMITER "<IDS|MSG>"
#define WIRE_MAX_HEADER_SIZE (16 * KIB)
#define WIRE_MAX_ROUTES 16

enum wire_part { WIRE_HEADER, WIRE_PARENT, WIRE_METADATA, WIRE_CONTENT };

/* A message whose signature and header are good. It borrows from the frames. */
struct wire {
    const struct slice *routes; /* the identities that lead back to the sender */
    size_t route_count;
    const struct slice *parts; /* the four of enum wire_part, then the binary buffers */
    size_t part_count;
    char type[64];
};

int wire_parse(struct wire *wire, const struct slice *frames, size_t count, struct signer *signer,
               struct error *error);

#define WIRE_ID_SIZE 37

/* Makes the headers of the messages that one kernel or client sends. */
struct wire_author {
    char session[WIRE_ID_SIZE];
    uint64_t serial;
};

/* A time as ISO 8601, in UTC. */
struct wire_date {
    char text[40];
};

/* A random UUID. */
void wire_make_id(char id[WIRE_ID_SIZE]);
void wire_author_init(struct wire_author *author);
/* `type` must need no escaping. */
void wire_append_header(struct wire_author *author, const char *type, struct buffer *out);
struct wire_date wire_date_now(void);
