#include "kernel/output/sink.h"

#include "common/utf8.h"
#include "kernel/output/notice.h"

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
    AUTO_BUFFER text = {0};
    buffer_printf(&text, "\n");
    notice_append(&(struct status_report){.hits = LIMIT_BIT(LIMIT_OUTPUT)}, self->policy, &text);
    self->text(self->context, id, true, buffer_slice(&text));
}

void sink_text(struct sink *sink, uint32_t id, bool is_stderr, struct slice text)
{
    struct slice head = slice_head(text, admit(sink, text.size));
    bool cut = head.size < text.size;
    head.size = cut ? utf8_whole_size(head) : head.size;
    if (head.size)
        sink->text(sink->context, id, is_stderr, head);
    if (cut)
        overflow(sink, id);
}

void sink_publish(struct sink *sink, uint32_t id, const struct publication *publication)
{
    size_t size = publication->content.size;
    if (!strcmp(publication->type, "stream") && admit(sink, size) < size)
        overflow(sink, id);
    else
        sink->publish(sink->context, id, publication);
}

void sink_notify(struct sink *sink, uint32_t id, const char *text)
{
    AUTO_FREE char *line = alloc_format("[redoubt] %s\n", text);
    if (*text)
        sink->text(sink->context, id, true, slice_of(line));
}

void sink_tell(struct sink *sink, const struct buffer *text)
{
    AUTO_FREE char *line = slice_copy(slice_trim(buffer_slice(text), " "));
    if (sink->listener)
        sink_notify(sink, sink->listener, line);
}

void sink_tell_news(struct sink *sink, struct slice headline, const struct buffer *text)
{
    struct slice words = slice_trim(buffer_slice(text), " ");
    AUTO_FREE char *line = alloc_format("[redoubt] %.*s\n", SLICE_ARGS(words));
    if (sink->listener && words.size)
        sink->news(sink->context, sink->listener, headline, slice_of(line));
}

void sink_conclude(struct sink *sink, uint32_t id, struct status_report *status)
{
    status_report_merge(&sink->untold, status);
    status->hits |= sink->overflowed ? LIMIT_BIT(LIMIT_OUTPUT) : 0;
    if (!id)
        return;
    AUTO_BUFFER text = {0};
    AUTO_BUFFER headline = {0};
    notice_append_warnings(&sink->untold, sink->policy, &text);
    if (buffer_size(&text))
        sink->text(sink->context, id, true, buffer_slice(&text));
    buffer_clear(&text);
    notice_append_news(&sink->untold, &headline, &text);
    if (buffer_size(&text))
        sink->news(sink->context, id, buffer_slice(&headline), buffer_slice(&text));
    status_report_free(&sink->untold);
}

void sink_free(struct sink *sink)
{
    status_report_free(&sink->untold);
}
