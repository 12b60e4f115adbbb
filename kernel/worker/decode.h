/* What a sandbox reports: the frames that it may send in each state, checked and taken apart. */
#pragma once

#include "common/frame.h"
#include "common/units.h"

#define DECODE_MAX_BUFFERS 65536
#define DECODE_MAX_EFFECTS (32 * MIB)

enum decode_state {
    DECODE_WHILE_STARTING = 1,
    DECODE_WHILE_READY = 2,
};

/* An IOPub message, but for its headers. */
struct publication {
    const char *type;
    struct slice metadata, content; /* JSON objects */
    struct slice buffers;           /* parts */
};

struct completion {
    bool failed;
    bool exit;            /* the cell called exit() */
    uint32_t undisturbed; /* the statements that ended before any interrupt */
    uint32_t background;  /* the threads and tasks that run; after a replay, processes too */
    bool unsaved;         /* values wait for a background saver */
    bool unhashed;        /* so do fingerprints, which are not urgent */
    uint64_t memory;      /* the interpreter's own, which a fork may come to hold alone */
    usec_t system_time;   /* that Linux has spent on the interpreter so far */
    uint32_t next_count;  /* IPython's execution counter */
    struct slice reply;   /* a JSON object */
    struct slice effects; /* see kernel/history/effects.h */
};

/* It borrows from the frame. */
struct worker_message {
    enum frame_type type;
    uint32_t request;
    bool answers_request; /* `request` must be one that is open */
    bool suspends;        /* it is a call that ends the request for now */
    struct slice text;    /* the payload of those types that have no member below */
    struct publication publication;
    enum call_type call;
    struct slice values; /* of a CALL_QUERY */
    uint32_t line;       /* of a CALL_COMMAND, whose words are the text, as a JSON string */
    struct completion completion;
    int wait_status;
};

/*
 * Returns -EPROTO if the sandbox broke the protocol, and -EBADMSG for an output that is merely not
 * fit to be sent on.
 */
int decode_frame(const struct frame *frame, enum decode_state state, struct worker_message *message,
                 struct error *error);
