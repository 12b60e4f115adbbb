#include "kernel/output/sink.h"

#include "common/utf8.h"
#include "kernel/output/bundles.h"
#include "kernel/output/notice.h"

#include <string.h>

void outlet_begin_cell(struct outlet *outlet)
{
    outlet->printed = 0;
    outlet->overflowed = false;
}

/* How much of `size` more bytes fits. */
static size_t admit(struct outlet *self, size_t size)
{
    uint64_t limit = self->policy->limits[LIMIT_OUTPUT];
    size_t room = self->overflowed ? 0 : limit ? (size_t)LESSER(size, limit - self->printed) : size;
    self->printed += room;
    return room;
}

static void overflow(struct outlet *self, uint32_t id)
{
    if (self->overflowed)
        return;
    self->overflowed = true;
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "\n");
    notice_append(&(struct outcome){.hits = LIMIT_BIT(LIMIT_OUTPUT)}, self->policy, &text);
    self->events->text(self->context, id, true, buffer_slice(&text));
}

void outlet_text(struct outlet *outlet, uint32_t id, bool is_stderr, struct slice text)
{
    struct slice head = slice_head(text, admit(outlet, text.size));
    bool cut = head.size < text.size;
    head.size = cut ? utf8_whole_size(head) : head.size;
    if (head.size)
        outlet->events->text(outlet->context, id, is_stderr, head);
    if (cut)
        overflow(outlet, id);
}

/* Returns false if it is to be dropped. Else its content may have been written anew in `room`. */
static bool filter(struct outlet *self, uint32_t id, struct publication *message,
                   struct buffer *room)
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
        outlet_notify(self, id, self->comms.notice);
    message->content = buffer_slice(room);
    return true;
}

void outlet_publish(struct outlet *outlet, uint32_t id, const struct publication *publication)
{
    AUTO_BUFFER struct buffer room = {0};
    struct publication shown = *publication;
    if (!strcmp(shown.type, "stream") && admit(outlet, shown.content.size) < shown.content.size)
        overflow(outlet, id);
    else if (filter(outlet, id, &shown, &room))
        outlet->events->publish(outlet->context, id, &shown);
}

void outlet_notify(struct outlet *outlet, uint32_t id, const char *text)
{
    AUTO_FREE char *line = alloc_format("[redoubt] %s\n", text);
    if (*text)
        outlet->events->text(outlet->context, id, true, slice_of(line));
}

void outlet_conclude(struct outlet *outlet, uint32_t id, struct outcome *outcome)
{
    outcome_merge(&outlet->untold, outcome);
    outcome->hits |= outlet->overflowed ? LIMIT_BIT(LIMIT_OUTPUT) : 0;
    if (!id)
        return;
    AUTO_BUFFER struct buffer text = {0};
    notice_append(&outlet->untold, outlet->policy, &text);
    if (buffer_size(&text))
        outlet->events->text(outlet->context, id, true, buffer_slice(&text));
    outcome_free(&outlet->untold);
}

void outlet_free(struct outlet *outlet)
{
    comm_filter_free(&outlet->comms);
    outcome_free(&outlet->untold);
}
