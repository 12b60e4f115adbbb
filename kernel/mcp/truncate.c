#include "kernel/mcp/truncate.h"

#include "common/utf8.h"
#include "kernel/output/terminal.h"

#include <inttypes.h>
#include <string.h>

/* A cut moves by up to this much to fall between two lines. */
#define MAX_SHIFT ((size_t)200)

void excerpt_add(struct excerpt *excerpt, struct slice text)
{
    AUTO_BUFFER struct buffer plain = {0};
    terminal_append_plain(&plain, text);
    struct slice rest = buffer_slice(&plain);
    struct slice part;
    if (!rest.size)
        return;
    excerpt->in_line = rest.data[rest.size - 1] != '\n';
    slice_take(&rest, LESSER(rest.size, EXCERPT_PART_SIZE - buffer_size(&excerpt->head)), &part);
    buffer_append(&excerpt->head, part);
    slice_take(&rest, rest.size - LESSER(rest.size, EXCERPT_PART_SIZE), &part);
    buffer_append(&excerpt->tail, rest);
    size_t excess = GREATER(buffer_size(&excerpt->tail), EXCERPT_PART_SIZE) - EXCERPT_PART_SIZE;
    buffer_consume(&excerpt->tail, excess);
    excerpt->dropped += part.size + excess;
}

static void end_line(struct excerpt *self)
{
    if (self->in_line)
        excerpt_add(self, SLICE("\n"));
}

void excerpt_add_lines(struct excerpt *excerpt, struct slice text)
{
    end_line(excerpt);
    excerpt_add(excerpt, text);
    end_line(excerpt);
}

static void append_with_gap(const struct excerpt *self, struct buffer *out)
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
                  end ? "" : "\n", self->dropped + 2 * EXCERPT_PART_SIZE - head.size - tail.size,
                  SLICE_ARGS(tail));
}

void excerpt_move(struct excerpt *excerpt, struct buffer *out)
{
    end_line(excerpt);
    if (excerpt->dropped) {
        append_with_gap(excerpt, out);
    } else {
        buffer_append(out, buffer_slice(&excerpt->head));
        buffer_append(out, buffer_slice(&excerpt->tail));
    }
    excerpt_free(excerpt);
}

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->head);
    buffer_free(&excerpt->tail);
    *excerpt = (struct excerpt){0};
}
