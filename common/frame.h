/*
 * The frames that cross the one stream between the kernel and a sandbox.
 *
 * A frame is three little-endian 32-bit words (payload size, type, request id) and the payload.
 * A payload "of parts" is a run of byte strings, each after its 32-bit size.
 * worker/protocol/channel.py has the same numbers.
 */
#pragma once

#include "common/buffer.h"

#define FRAME_MAX_SIZE (256 * MIB)
#define FRAME_MAX_FORKS 16

enum frame_type {
    /* From the kernel. */
    FRAME_REQUEST = 1, /* parts: the order as JSON, then its arguments */
    FRAME_ANSWER,      /* a line for input(): a JSON string, or null for the end of input */
    FRAME_INTERRUPT,
    FRAME_FINISH, /* let the interpreter exit in good order */
    FRAME_INPUT,  /* for a plain command's stdin; empty for its end */
    FRAME_STOP,   /* kill the interpreter, and not its copies */
    FRAME_DROP,   /* kill the copy whose pid is the request id */
    FRAME_WAKE,   /* have that copy start an interpreter, in place of the dead one */
    FRAME_NUDGE,  /* end the system call that the interpreter is blocked in, with EINTR */
    /* From the sandbox. */
    FRAME_READY = 16, /* JSON: its share of kernel_info, or from a checkpoint its comms */
    FRAME_STDOUT,     /* text; request 0 stands for the newest */
    FRAME_STDERR,
    FRAME_PUBLISH,  /* parts: message type, metadata, content, binary buffers */
    FRAME_STARTED,  /* the request can now be interrupted; the file name of its code, and again if
                       that changes */
    FRAME_AWAITING, /* the cell is suspended, so comm messages can be handled beside it */
    FRAME_PROMPT,   /* the content of an input_request */
    FRAME_DONE,     /* parts: summary as JSON, reply content, effects (of parts) */
    FRAME_FINGERPRINTS, /* effects, from a background saver, each with its execution's serial */
    FRAME_EXITED,       /* from init: the wait status as a word, then faulthandler's report */
    FRAME_INPUT_TAKEN,  /* from init: a plain command has been handed all its input so far */
    FRAME_FORKS,        /* from init, on each change: the pids of the copies, as words */
    FRAME_BOOTED,
    FRAME_HITS, /* from a guest's init: the request id is a mask of the limits hit there */
    FRAME_TYPE_END,
};

struct frame {
    uint32_t type;
    uint32_t request;
    struct slice payload;
};

/* Moves one frame off `bytes`. Returns 1, 0 if it is not yet whole, or -EMSGSIZE. */
int frame_take(struct slice *bytes, struct frame *frame);
/* Moves one part off a payload. Returns false at its end, or where a part is cut short. */
bool frame_take_part(struct slice *payload, struct slice *part);
/* The number of parts in a payload, or -EBADMSG if it is not made of whole parts. */
ssize_t frame_count_parts(struct slice payload);

void frame_append(struct buffer *out, uint32_t type, uint32_t request, struct slice payload);
void frame_append_part(struct buffer *payload, struct slice part);
