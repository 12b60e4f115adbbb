#include "kernel/jupyter/request.h"

#include "common/json/jsontext.h"
#include "common/utf8.h"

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

void request_free(struct request *self)
{
    if (!self)
        return;
    packet_free(&self->packet);
    buffer_free(&self->header);
    buffer_free(&self->message);
    strlist_free(&self->job.review.words);
    free(self);
}

int request_check(const struct request *self, struct error *error)
{
    static const char *const names[] = {"header", "parent header", "metadata", "content"};
    if (self->packet.oversized)
        return error_set(error, "it is over the limit of %s or %d frames",
                         units_size(TRANSPORT_MAX_MESSAGE_SIZE).text, TRANSPORT_MAX_FRAMES);
    for (size_t part = WIRE_PARENT; part <= WIRE_CONTENT; part++)
        if (!jsontext_is_object(self->wire.parts[part], JSONTEXT_LENIENT))
            return error_set(error, "its %s is not a valid JSON object (nested at most %d deep)",
                             names[part], JSONTEXT_MAX_DEPTH);
    return 0;
}

struct slice request_header(const struct request *self)
{
    return buffer_slice(&self->header);
}

struct slice request_field(const struct request *self, const char *key)
{
    return jsontext_member(self->wire.parts[WIRE_CONTENT], key);
}

void request_make_job(struct request *self, uint32_t id, enum job_kind kind)
{
    buffer_clear(&self->message);
    for (size_t i = 0; i < self->wire.part_count; i++)
        frame_append_part(&self->message, self->wire.parts[i]);
    self->job.id = id;
    self->job.kind = kind;
    self->job.type = self->wire.type;
    self->job.message = buffer_slice(&self->message);
}

void request_reply(const struct request *self, struct transport *transport, struct slice metadata,
                   struct slice content)
{
    const struct wire *wire = &self->wire;
    const char *suffix = strrchr(wire->type, '_');
    if (!suffix || strcmp(suffix, "_request") != 0)
        return;
    AUTO_FREE char *type = alloc_format("%.*s_reply", (int)(suffix - wire->type), wire->type);
    struct outgoing reply = {wire->routes, wire->route_count, type,     request_header(self),
                             metadata,     content,           SLICE("")};
    transport_send(transport, self->channel, &reply);
}

static size_t weight(const struct request *self)
{
    return self->packet.size + 128 * self->packet.count + sizeof *self;
}

void request_queue_push(struct request_queue *queue, struct request *request)
{
    *(queue->first ? &queue->last->next : &queue->first) = request;
    queue->last = request;
    queue->size += weight(request);
}

void request_queue_put_back(struct request_queue *queue, struct request *request)
{
    struct request **link = &queue->first;
    while (*link && (*link)->arrival < request->arrival)
        link = &(*link)->next;
    request->next = *link;
    *link = request;
    queue->last = request->next ? queue->last : request;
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
