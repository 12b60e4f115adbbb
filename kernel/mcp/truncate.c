#include "kernel/mcp/truncate.h"

#include "common/utf8.h"
#include "kernel/output/terminal.h"

#include <inttypes.h>

/* A cut moves by up to this much to fall between two lines. */
#define MAX_SHIFT ((size_t)200)

void truncated_add(struct truncated *self, struct slice text)
{
    AUTO_BUFFER plain = {0};
    terminal_append_plain(&plain, text);
    struct slice rest = buffer_slice(&plain);
    struct slice part;
    if (!rest.size)
        return;
    self->in_line = rest.data[rest.size - 1] != '\n';
    slice_take(&rest, LESSER(rest.size, TRUNCATED_PART_SIZE - buffer_size(&self->head)), &part);
    buffer_append(&self->head, part);
    slice_take(&rest, rest.size - LESSER(rest.size, TRUNCATED_PART_SIZE), &part);
    buffer_append(&self->tail, rest);
    size_t excess = GREATER(buffer_size(&self->tail), TRUNCATED_PART_SIZE) - TRUNCATED_PART_SIZE;
    buffer_consume(&self->tail, excess);
    self->dropped += part.size + excess;
}

static void end_line(struct truncated *self)
{
    if (self->in_line)
        truncated_add(self, SLICE("\n"));
}

void truncated_add_lines(struct truncated *self, struct slice text)
{
    end_line(self);
    truncated_add(self, text);
    end_line(self);
}

static void append_with_gap(const struct truncated *self, struct buffer *out)
{
    struct slice head = buffer_slice(&self->head);
    struct slice tail = buffer_slice(&self->tail);
    struct slice skipped;
    const char *end = memrchr(head.data + head.size - MAX_SHIFT, '\n', MAX_SHIFT);
    const char *start = memchr(tail.data, '\n', MAX_SHIFT);
    head.size = end ? (size_t)(end + 1 - head.data) : utf8_whole_size(head);
    slice_take(&tail, start ? (size_t)(start + 1 - tail.data) : 0, &skipped);
    while (tail.size && utf8_character_size(tail) < 0)
        slice_take(&tail, 1, &skipped);
    buffer_printf(out, "%.*s%s[... %" PRIu64 " bytes left out ...]\n%.*s", SLICE_ARGS(head),
                  end ? "" : "\n", self->dropped + 2 * TRUNCATED_PART_SIZE - head.size - tail.size,
                  SLICE_ARGS(tail));
}

void truncated_move(struct truncated *self, struct buffer *out)
{
    end_line(self);
    if (self->dropped) {
        append_with_gap(self, out);
    } else {
        buffer_append(out, buffer_slice(&self->head));
        buffer_append(out, buffer_slice(&self->tail));
    }
    truncated_free(self);
}

void truncated_free(struct truncated *self)
{
    buffer_free(&self->head);
    buffer_free(&self->tail);
    *self = (struct truncated){0};
}
