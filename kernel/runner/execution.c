#include "kernel/runner/execution.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "kernel/output/terminal.h"

#include <ctype.h>

#define MAX_HEADLINE_SIZE 500
#define MAX_FRAMES_SIZE (16 * KIB)
#define MAX_HELD 5

/* A traceback names a cell as In[N] or In [N], by the kernel's count. */
static void append_renumbered(const struct runner *self, struct slice text, struct buffer *out)
{
    for (const char *bracket; text.size && (bracket = memchr(text.data, '[', text.size));) {
        struct slice before;
        struct slice digits;
        slice_take(&text, (size_t)(bracket - text.data) + 1, &before);
        buffer_append(out, before);
        size_t size = 0;
        while (size < text.size && isdigit((unsigned char)text.data[size]))
            size++;
        bool names_cell = (before.size >= 3 && !memcmp(bracket - 2, "In", 2)) ||
                          (before.size >= 4 && !memcmp(bracket - 3, "In ", 3));
        size_t index = names_cell
                           ? runner_find_cell(self, jsontext_count(slice_head(text, size), 0))
                           : SIZE_MAX;
        if (index != SIZE_MAX && slice_take(&text, size, &digits))
            buffer_printf(out, "%u", self->notebook->cells[index].count);
    }
    buffer_append(out, text);
}

static void renumber_traceback(const struct runner *self, struct buffer *content)
{
    AUTO_BUFFER traceback = {0};
    if (self->has_rewound)
        append_renumbered(self, jsontext_member(buffer_slice(content), "traceback"), &traceback);
    if (buffer_size(&traceback))
        json_edit_set(content, "traceback", buffer_slice(&traceback));
}

static void update_displays(struct runner *self, struct slice content)
{
    for (size_t i = 0; i < self->notebook->count; i++) {
        if (!outputs_update(&self->notebook->cells[i].outputs, content) || i == self->current)
            continue;
        self->traces[self->current].updates_others = true;
        if (self->traces[i].status == CELL_STATUS_REWOUND)
            runner_doubt(self, "cells %zu and %zu share a display", self->current, i);
    }
}

static void take_output(struct runner *self, struct client_message message)
{
    AUTO_BUFFER error = {0};
    if (!strcmp(message.type, "error")) {
        buffer_append(&error, message.content);
        renumber_traceback(self, &error);
        message.content = buffer_slice(&error);
    }
    if (outputs_display_id(message.content).size)
        update_displays(self, message.content);
    if (!widgets_capture(&self->widgets, &message))
        outputs_take(&self->notebook->cells[self->current].outputs, message.type, message.content);
}

void execution_on_published(void *context, const struct client_message *message)
{
    struct runner *self = context;
    if (self->current >= self->notebook->count ||
        self->traces[self->current].status != CELL_STATUS_DONE)
        return;
    if (!strcmp(message->type, "execute_input")) {
        self->traces[self->current].execution =
            (uint32_t)jsontext_count(jsontext_member(message->content, "execution_count"), 0);
    } else if (!strncmp(message->type, "comm_", strlen("comm_"))) {
        self->has_comms = true;
        widgets_take_comm(&self->widgets, message);
    } else {
        take_output(self, *message);
    }
}

static void note_held(struct runner *self, struct slice paths)
{
    struct slice rest = jsontext_inside(paths);
    for (struct slice item; self->held.count < MAX_HELD && jsontext_take_item(&rest, &item);) {
        AUTO_BUFFER path = jsontext_decode(item);
        strlist_add_once(&self->held, buffer_string(&path));
    }
}

static void check_restoring(struct runner *self, struct slice details)
{
    struct slice names = jsontext_inside(jsontext_member(details, "lost"));
    struct slice name;
    if (jsontext_take_item(&names, &name))
        runner_doubt(self, "the name %.*s did not come back as it was",
                     SLICE_ARGS(jsontext_unquoted(name)));
}

static bool is_clean_exit(struct slice reply)
{
    return slice_equals(jsontext_member(reply, "ename"), "\"SystemExit\"") &&
           slice_is_among(jsontext_member(reply, "evalue"), "\"\" \"0\" \"None\" \"False\"");
}

int execution_run(struct runner *self, struct error *error)
{
    struct notebook_cell *cell = &self->notebook->cells[self->current];
    struct trace *trace = &self->traces[self->current];
    AUTO_BUFFER content = {0};
    /* Contexts then name each cell by its index. A clean run would have nothing to restore. */
    AUTO_FREE char *id = alloc_format("%zu", self->current);
    AUTO_BUFFER metadata = {0};
    jsontree_append_new(&metadata, json_pack("{s:s, s:{s:b, s:b}}", "cellId", id, "redoubt",
                                             "keep_alive", true, "quiet", self->has_rewound));
    jsontree_append_new(&content, json_pack("{s:o, s:b}", "code",
                                            jsontree_string(buffer_slice(&cell->source)),
                                            "stop_on_error", false));
    outputs_free(&cell->outputs);
    cell->count = self->count + 1;
    *trace = (struct trace){.status = CELL_STATUS_DONE, .attempts = trace->attempts};
    if (blocking_client_ask(&self->client, "execute_request", buffer_slice(&metadata),
                            buffer_slice(&content), error) < 0)
        return error_wrap(error, "cell %zu did not end", self->current);
    buffer_set(&self->reply, buffer_slice(&self->client.request.reply));
    struct slice details = jsontext_member(buffer_slice(&self->client.request.metadata), "redoubt");
    bool has_raised =
        !blocking_client_succeeded(&self->client) && !notebook_has_tag(cell, "raises-exception");
    trace->has_exited = has_raised && is_clean_exit(buffer_slice(&self->reply));
    trace->failed = has_raised && !trace->has_exited;
    widgets_end_cell(&self->widgets, kernel_manager_client(self->client.manager));
    note_held(self, jsontext_member(details, "held"));
    if (self->has_rewound)
        check_restoring(self, details);
    return 0;
}

/* The end of a traceback says the most. */
static void append_frames(struct slice traceback, struct buffer *out)
{
    AUTO_BUFFER raw = {0};
    AUTO_BUFFER plain = {0};
    struct slice rest = jsontext_inside(traceback);
    for (struct slice frame; jsontext_take_item(&rest, &frame);) {
        buffer_append(&raw, SLICE("\n"));
        jsontext_append_decoded(&raw, frame);
    }
    terminal_append_plain(&plain, buffer_slice(&raw));
    if (buffer_size(&plain) > MAX_FRAMES_SIZE) {
        buffer_consume(&plain, buffer_size(&plain) - MAX_FRAMES_SIZE);
        buffer_append(out, SLICE("\n..."));
    }
    utf8_append_repaired(out, buffer_slice(&plain));
}

void execution_append_error(struct runner *self, bool frames, struct buffer *out)
{
    AUTO_BUFFER reply = {0};
    AUTO_BUFFER raw = {0};
    AUTO_BUFFER plain = {0};
    buffer_append(&reply, buffer_slice(&self->reply));
    jsontext_append_decoded(&raw, jsontext_member(buffer_slice(&reply), "ename"));
    buffer_append(&raw, SLICE(": "));
    jsontext_append_decoded(&raw, jsontext_member(buffer_slice(&reply), "evalue"));
    terminal_append_plain(&plain, buffer_slice(&raw));
    struct slice rest = slice_head(buffer_slice(&plain), MAX_HEADLINE_SIZE);
    struct slice headline = rest;
    slice_take_line(&rest, &headline);
    buffer_append(out, slice_head(headline, utf8_whole_size(headline)));
    renumber_traceback(self, &reply);
    if (frames)
        append_frames(jsontext_member(buffer_slice(&reply), "traceback"), out);
}
