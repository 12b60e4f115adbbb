#include "kernel/mcp/truncate.h"

#include "common/utf8.h"
#include "kernel/output/terminal.h"

#include <inttypes.h>
#include <string.h>

/* A cut moves by up to this much to fall between two lines. */
#define MAX_SHIFT ((size_t)200)

void truncated_add(struct truncated *truncated, struct slice text)
{
    AUTO_BUFFER struct buffer plain = {0};
    terminal_append_plain(&plain, text);
    struct slice rest = buffer_slice(&plain);
    struct slice part;
    if (!rest.size)
        return;
    truncated->in_line = rest.data[rest.size - 1] != '\n';
    slice_take(&rest, LESSER(rest.size, TRUNCATED_PART_SIZE - buffer_size(&truncated->head)),
               &part);
    buffer_append(&truncated->head, part);
    slice_take(&rest, rest.size - LESSER(rest.size, TRUNCATED_PART_SIZE), &part);
    buffer_append(&truncated->tail, rest);
    size_t excess =
        GREATER(buffer_size(&truncated->tail), TRUNCATED_PART_SIZE) - TRUNCATED_PART_SIZE;
    buffer_consume(&truncated->tail, excess);
    truncated->dropped += part.size + excess;
}

static void end_line(struct truncated *self)
{
    if (self->in_line)
        truncated_add(self, SLICE("\n"));
}

void truncated_add_lines(struct truncated *truncated, struct slice text)
{
    end_line(truncated);
    truncated_add(truncated, text);
    end_line(truncated);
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

void truncated_move(struct truncated *truncated, struct buffer *out)
{
    end_line(truncated);
    if (truncated->dropped) {
        append_with_gap(truncated, out);
    } else {
        buffer_append(out, buffer_slice(&truncated->head));
        buffer_append(out, buffer_slice(&truncated->tail));
    }
    truncated_free(truncated);
}

void truncated_free(struct truncated *truncated)
{
    buffer_free(&truncated->head);
    buffer_free(&truncated->tail);
    *truncated = (struct truncated){0};
}
