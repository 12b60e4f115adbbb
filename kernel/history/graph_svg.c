#include "kernel/history/graph_svg.h"

#include "common/json/jsontree.h"
#include "common/utf8.h"
#include "kernel/history/indexes.h"

#define MAX_ROWS 100
#define TITLE_SIZE 48
#define MAX_PARSED (1 * MIB)

enum { ROW = 30, BOX_HEIGHT = 22, BOX_WIDTH = 430, ARCS_WIDTH = 130, WIDTH = 860, NAMES_SIZE = 36 };

const char *graph_svg_status(const struct history *history, uint32_t execution)
{
    const struct execution *self = &history->executions[execution];
    if (self->undone)
        return "undone";
    if (history->cells[self->cell].deleted)
        return "deleted";
    if (self->event.kind == EVENT_FATAL)
        return "fatal";
    if (self->event.flags & EVENT_FAILED)
        return "failed";
    if (history_latest_of_cell(history, execution) != execution)
        return "replaced";
    return self->stale ? "stale" : "";
}

static void append_cut(struct slice text, size_t size, struct buffer *out)
{
    struct slice head = utf8_head(text, size);
    buffer_append_masked(out, head);
    buffer_printf(out, "%s", head.size < text.size ? "..." : "");
}

void graph_svg_append_title(const struct execution *execution, struct buffer *out)
{
    json_auto_t *string = jsontree_load(execution->event.code, MAX_PARSED, JSON_DECODE_ANY);
    const char *text = json_is_string(string) ? json_string_value(string) : "...";
    text += strspn(text, " \t\r\n");
    size_t size = strcspn(text, "\r\n");
    append_cut((struct slice){text, size}, TITLE_SIZE, out);
    if (size <= TITLE_SIZE && text[size + strspn(text + size, " \t\r\n")])
        buffer_printf(out, " ...");
}

static void append_escaped(struct slice text, struct buffer *out)
{
    for (struct slice byte; slice_take(&text, 1, &byte);) {
        /* U+FFFE and U+FFFF are no characters of XML. */
        bool banned = byte.data[0] == '\xef' && text.size > 1 && text.data[0] == '\xbf' &&
                      (text.data[1] == '\xbe' || text.data[1] == '\xbf');
        if (banned && slice_take(&text, 2, &byte))
            buffer_printf(out, "?");
        else if (byte.data[0] && strchr("<>&", byte.data[0]))
            buffer_printf(out, "&#%d;", byte.data[0]);
        else
            buffer_append(out, byte);
    }
}

static void draw_box(const struct history *history, uint32_t index, unsigned y, struct buffer *out)
{
    const struct execution *execution = &history->executions[index];
    const char *status = graph_svg_status(history, index);
    const char *fill = !*status         ? "#e8f1fb"
                       : *status == 'f' ? "#fbdcdc"
                       : *status == 's' ? "#fdf0c4"
                                        : "#eeeeee";
    AUTO_BUFFER title = {0};
    AUTO_BUFFER names = {0};
    AUTO_BUFFER shown = {0};
    graph_svg_append_title(execution, &title);
    FOR_RANGE (i, execution->versions)
        if (history->keys[history->versions[i].key].kind == KEY_NAME &&
            buffer_size(&names) <= NAMES_SIZE)
            buffer_printf(&names, "%s%s", buffer_size(&names) ? ", " : "",
                          history->keys[history->versions[i].key].name);
    append_cut(buffer_slice(&names), NAMES_SIZE - strlen(status), &shown);
    buffer_printf(out,
                  "<g class=\"%s\"><rect x=\"%d\" y=\"%u\" width=\"%d\" height=\"%d\" rx=\"4\" "
                  "fill=\"%s\" stroke=\"#667\"%s/><text x=\"%d\" y=\"%u\">[%u] ",
                  *status ? status : "ok", ARCS_WIDTH, y, BOX_WIDTH, BOX_HEIGHT, fill,
                  *status == 'd' ? " stroke-dasharray=\"4\"" : "", ARCS_WIDTH + 6, y + 15,
                  execution->event.count);
    append_escaped(buffer_slice(&title), out);
    buffer_printf(out, "</text><text x=\"%d\" y=\"%u\"><tspan font-weight=\"bold\">%s%s</tspan>",
                  ARCS_WIDTH + BOX_WIDTH + 8, y + 15, status, *status ? " " : "");
    append_escaped(buffer_slice(&shown), out);
    buffer_printf(out, "</text></g>");
}

static void draw_arcs(const struct history *history, const struct indexes *rows, unsigned row,
                      struct buffer *out)
{
    AUTO_INDEXES sources = {0};
    FOR_RANGE (i, history->executions[rows->items[row]].inputs) {
        uint32_t version = history->inputs[i].version;
        while (version &&
               !history_ran_code(&history->executions[history->versions[version].execution]))
            version = history->versions[version].previous;
        if (version)
            indexes_add(&sources, history->versions[version].execution);
    }
    for (unsigned from = 0; from < row; from++) {
        if (!indexes_contain(&sources, rows->items[from]))
            continue;
        unsigned x = ARCS_WIDTH - LESSER(20 + 14 * (row - from), ARCS_WIDTH);
        unsigned top = from * ROW + BOX_HEIGHT;
        unsigned bottom = row * ROW + BOX_HEIGHT / 2 + 2;
        buffer_printf(
            out,
            "<path d=\"M%d %uC%u %u %u %u %d %um-6 -4l6 4l-6 4\" fill=\"none\" stroke=\"#667\"/>",
            ARCS_WIDTH, top, x, top, x, bottom, ARCS_WIDTH, bottom);
    }
}

void graph_svg_draw(const struct history *history, struct buffer *out)
{
    AUTO_INDEXES rows = {0};
    uint32_t i = history->count;
    for (; i > history->epoch && rows.count < MAX_ROWS; i--)
        if (history_is_numbered(&history->executions[i - 1]))
            indexes_add(&rows, i - 1);
    indexes_sort(&rows);
    size_t height = (rows.count + 1) * ROW;
    buffer_printf(out,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
                  "font-family=\"monospace\" font-size=\"12\" fill=\"#111\"><rect width=\"100%%\" "
                  "height=\"100%%\" fill=\"white\"/>",
                  WIDTH, height);
    for (unsigned row = 0; row < rows.count; row++) {
        draw_arcs(history, &rows, row, out);
        draw_box(history, rows.items[row], row * ROW + 4, out);
    }
    buffer_printf(out,
                  "<text x=\"%d\" y=\"%zu\" fill=\"#667\">%s. Arrows lead to readers; on the right "
                  "is what each wrote.</text></svg>",
                  ARCS_WIDTH, height - 10,
                  i > history->epoch ? "The latest executions"
                  : rows.count       ? "All executions"
                                     : "No executions yet");
}
