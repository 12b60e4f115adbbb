#include "kernel/jupyter/request.h"

#include "common/json/jsontext.h"
#include "common/utf8.h"

#include <stdlib.h>
#include <string.h>

struct request *request_new(struct transport *transport, enum channel channel,
                            struct packet *packet)
{
    struct request *request = alloc_zeroed(sizeof *request);
    request->channel = channel;
    request->packet = *packet;
    if (!transport_parse(transport, channel, &request->packet, &request->wire)) {
        request_free(request);
        return NULL;
    }
    utf8_append_repaired(&request->header, request->wire.parts[WIRE_HEADER]);
    return request;
}

void request_free(struct request *request)
{
    if (!request)
        return;
    packet_free(&request->packet);
    buffer_free(&request->header);
    buffer_free(&request->message);
    free(request);
}

int request_check(const struct request *request, struct error *error)
{
    static const char *const names[] = {"header", "parent header", "metadata", "content"};
    if (request->packet.oversized)
        return error_set(error, "it is over the limit of %s or %d frames",
                         units_size(TRANSPORT_MAX_MESSAGE_SIZE).text, TRANSPORT_MAX_FRAMES);
    for (size_t part = WIRE_PARENT; part <= WIRE_CONTENT; part++)
        if (!jsontext_is_object(request->wire.parts[part], JSONTEXT_LENIENT))
            return error_set(error, "its %s is not a valid JSON object (nested at most %d deep)",
                             names[part], JSONTEXT_MAX_DEPTH);
    return 0;
}

struct slice request_header(const struct request *request)
{
    return buffer_slice(&request->header);
}

struct slice request_field(const struct request *request, const char *key)
{
    return jsontext_member(request->wire.parts[WIRE_CONTENT], key);
}

void request_make_job(struct request *request, uint32_t id, enum job_kind kind)
{
    for (size_t i = 0; i < request->wire.part_count; i++)
        frame_append_part(&request->message, request->wire.parts[i]);
    request->job.id = id;
    request->job.kind = kind;
    request->job.type = request->wire.type;
    request->job.message = buffer_slice(&request->message);
}

void request_reply(const struct request *request, struct transport *transport,
                   struct slice metadata, struct slice content)
{
    const struct wire *wire = &request->wire;
    const char *suffix = strrchr(wire->type, '_');
    if (!suffix || strcmp(suffix, "_request") != 0)
        return;
    AUTO_FREE char *type = alloc_format("%.*s_reply", (int)(suffix - wire->type), wire->type);
    struct outgoing reply = {wire->routes, wire->route_count, type,     request_header(request),
                             metadata,     content,           SLICE("")};
    transport_send(transport, request->channel, &reply);
}

static size_t weight(const struct request *request)
{
    return request->packet.size + 128 * request->packet.count + sizeof *request;
}

void request_queue_push(struct request_queue *queue, struct request *request)
{
    *(queue->first ? &queue->last->next : &queue->first) = request;
    queue->last = request;
    queue->size += weight(request);
}

struct request *request_queue_take(struct request_queue *queue,
                                   bool (*wanted)(const struct request *))
{
    struct request *before = NULL;
    struct request *request = queue->first;
    for (; request && wanted && !wanted(request); request = request->next)
        before = request;
    if (!request)
        return NULL;
    *(before ? &before->next : &queue->first) = request->next;
    if (queue->last == request)
        queue->last = before;
    queue->size -= weight(request);
    request->next = NULL;
    return request;
}
