#include "kernel/output/sink.h"

#include "common/utf8.h"
#include "kernel/output/bundles.h"
#include "kernel/output/notice.h"

#include <string.h>

void sink_begin_cell(struct sink *sink)
{
    sink->printed = 0;
    sink->overflowed = false;
}

/* How much of `size` more bytes fits. */
static size_t admit(struct sink *self, size_t size)
{
    uint64_t limit = self->policy->limits[LIMIT_OUTPUT];
    size_t room = self->overflowed ? 0 : limit ? (size_t)LESSER(size, limit - self->printed) : size;
    self->printed += room;
    return room;
}

static void overflow(struct sink *self, uint32_t id)
{
    if (self->overflowed)
        return;
    self->overflowed = true;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "\n");
    notice_append(&(struct status_report){.hits = LIMIT_BIT(LIMIT_OUTPUT)}, self->policy, &text);
    self->events->text(self->context, id, true, buffer_slice(&text));
}

void sink_text(struct sink *sink, uint32_t id, bool is_stderr, struct slice text)
{
    struct slice head = slice_head(text, admit(sink, text.size));
    bool cut = head.size < text.size;
    head.size = cut ? utf8_whole_size(head) : head.size;
    if (head.size)
        sink->events->text(sink->context, id, is_stderr, head);
    if (cut)
        overflow(sink, id);
}

/* Returns false if it is to be dropped. Else its content may have been written anew in `room`. */
static bool filter(struct sink *self, uint32_t id, struct publication *message, struct buffer *room)
{
    enum active_output mode = self->policy->active_output;
    bool is_comm = slice_starts_with(slice_of(message->type), "comm_");
    bool has_bundle = strstr(message->type, "display_data") || strstr(message->type, "result");
    if (mode == ACTIVE_OUTPUT_ALLOW || (!is_comm && !has_bundle))
        return true;
    if (has_bundle)
        bundles_filter_output(self->policy, message->content, room);
    else if (mode == ACTIVE_OUTPUT_STRIP || !comm_filter_apply(&self->comms, message, room))
        return false;
    else if (self->comms.notice)
        sink_notify(self, id, self->comms.notice);
    message->content = buffer_slice(room);
    return true;
}

void sink_publish(struct sink *sink, uint32_t id, const struct publication *publication)
{
    AUTO_BUFFER struct buffer room = {0};
    struct publication shown = *publication;
    if (!strcmp(shown.type, "stream") && admit(sink, shown.content.size) < shown.content.size)
        overflow(sink, id);
    else if (filter(sink, id, &shown, &room))
        sink->events->publish(sink->context, id, &shown);
}

void sink_notify(struct sink *sink, uint32_t id, const char *text)
{
    AUTO_FREE char *line = alloc_format("[redoubt] %s\n", text);
    if (*text)
        sink->events->text(sink->context, id, true, slice_of(line));
}

void sink_conclude(struct sink *sink, uint32_t id, struct status_report *status)
{
    status_report_merge(&sink->untold, status);
    status->hits |= sink->overflowed ? LIMIT_BIT(LIMIT_OUTPUT) : 0;
    if (!id)
        return;
    AUTO_BUFFER struct buffer text = {0};
    notice_append(&sink->untold, sink->policy, &text);
    if (buffer_size(&text))
        sink->events->text(sink->context, id, true, buffer_slice(&text));
    status_report_free(&sink->untold);
}

void sink_free(struct sink *sink)
{
    comm_filter_free(&sink->comms);
    status_report_free(&sink->untold);
}
