#include "kernel/context/last_error.h"

#include "common/json/jsontext.h"
#include "kernel/output/kernel_error.h"

#include <ctype.h>

#define MAX_MESSAGE_SIZE (4 * KIB)

/* A fatal cell has reported nothing, so each name in its code counts. */
static void guess_read(const struct history *history, struct slice json_code,
                       struct indexes *versions)
{
    AUTO_BUFFER code = jsontext_decode(json_code);
    struct slice text = slice_head(buffer_slice(&code), 64 * KIB);
    for (size_t start = 0, end = 0; start < text.size; start = ++end) {
        while (end < text.size && (isalnum((unsigned char)text.data[end]) ||
                                   text.data[end] == '_' || text.data[end] & 0x80))
            end++;
        const struct key *key =
            &history
                 ->keys[history_find_key(history, (struct slice){text.data + start, end - start})];
        if (key->kind == KEY_NAME && key->current)
            indexes_add(versions, key->current);
    }
    indexes_sort(versions);
}

void last_error_note(struct last_error *self, const struct history *history, uint32_t index,
                     const struct kernel_error *fault, struct slice reply)
{
    const struct execution *execution = &history->executions[index];
    AUTO_BUFFER text = {0};
    if (!history_is_numbered(execution))
        return;
    last_error_free(self);
    self->execution = index + 1;
    if (fault) {
        buffer_append(&self->name, slice_of(fault->name));
        buffer_append(&text, buffer_slice(&fault->text));
    } else {
        jsontext_append_decoded(&self->name, slice_head(jsontext_member(reply, "ename"), KIB));
        jsontext_append_decoded(&text, jsontext_member(reply, "evalue"));
    }
    buffer_append(&self->text, slice_head(buffer_slice(&text), MAX_MESSAGE_SIZE));
    if (execution->event.kind == EVENT_FATAL)
        guess_read(history, execution->event.code, &self->read);
    else
        history_list_read(history, execution, &self->read);
}

void last_error_free(struct last_error *self)
{
    buffer_free(&self->name);
    buffer_free(&self->text);
    indexes_free(&self->read);
    self->execution = 0;
}
