#include "common/frame.h"

int frame_take(struct slice *bytes, struct frame *frame)
{
    struct slice rest = *bytes;
    uint32_t size;
    if (!slice_take_u32(&rest, &size))
        return 0;
    if (size > FRAME_MAX_SIZE)
        return -EMSGSIZE;
    if (!slice_take_u32(&rest, &frame->type) || !slice_take_u32(&rest, &frame->request) ||
        !slice_take(&rest, size, &frame->payload))
        return 0;
    *bytes = rest;
    return 1;
}

bool frame_take_part(struct slice *payload, struct slice *part)
{
    struct slice rest = *payload;
    uint32_t size;
    if (!slice_take_u32(&rest, &size) || !slice_take(&rest, size, part))
        return false;
    *payload = rest;
    return true;
}

ssize_t frame_count_parts(struct slice payload)
{
    ssize_t count = 0;
    for (struct slice part; frame_take_part(&payload, &part);)
        count++;
    return payload.size ? -EBADMSG : count;
}

void frame_append(struct buffer *out, uint32_t type, uint32_t request, struct slice payload)
{
    buffer_append_u32(out, (uint32_t)payload.size);
    buffer_append_u32(out, type);
    buffer_append_u32(out, request);
    buffer_append(out, payload);
}

void frame_append_part(struct buffer *payload, struct slice part)
{
    buffer_append_u32(payload, (uint32_t)part.size);
    buffer_append(payload, part);
}
