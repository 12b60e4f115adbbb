/* Writes and reads frames and their parts; protocol.h has the format. */
#pragma once

#include "common/buffer.h"
#include "common/protocol.h"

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
