#include "kernel/notebook/outputs.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/units.h"
#include "common/utf8.h"

#include <fnmatch.h>

enum output_kind { OUTPUT_STDOUT, OUTPUT_STDERR, OUTPUT_RESULT, OUTPUT_OTHER };

struct output {
    enum output_kind kind;
    struct buffer text; /* of a stream; else the output as a JSON object */
    char *display_id;   /* or NULL */
};

void outputs_free(struct outputs *self)
{
    for (size_t i = 0; i < self->count; i++) {
        buffer_free(&self->items[i].text);
        free(self->items[i].display_id);
    }
    free(self->items);
    *self = (struct outputs){0};
}

/* The output that is to be filled next, which for a stream may be the last one. */
static struct output *open_output(struct outputs *self, enum output_kind kind)
{
    if (!self->count || kind > OUTPUT_STDERR || self->items[self->count - 1].kind != kind) {
        self->items = alloc_grow(self->items, self->count, sizeof *self->items);
        self->items[self->count++] = (struct output){.kind = kind};
    }
    return &self->items[self->count - 1];
}

static void append_as_string(struct buffer *out, struct slice value)
{
    if (jsontext_is_string(value))
        buffer_append(out, value);
    else
        jsontext_append_string(out, value);
}

/* Only a JSON type may have a value that is no text. */
static void append_bundle(struct buffer *out, struct slice data)
{
    struct slice rest = jsontext_inside(json_edit_as_object(data));
    buffer_append(out, SLICE("{"));
    for (struct slice key, value; jsontext_take_member(&rest, &key, &value);) {
        AUTO_FREE char *type = slice_copy(jsontext_unquoted(key));
        AUTO_BUFFER text = {0};
        jsontext_append_separator(out);
        buffer_printf(out, "%.*s:", SLICE_ARGS(key));
        if (!strcmp(type, "application/json") || fnmatch("application/*+json", type, 0) == 0)
            buffer_append(out, value);
        else if (!json_edit_append_joined(&text, value))
            jsontext_append_string(out, value);
        else if (fnmatch("text/*", type, 0) == 0 || !strcmp(type, "image/svg+xml"))
            json_edit_append_lines(out, buffer_slice(&text));
        else
            jsontext_append_string(out, buffer_slice(&text));
    }
    buffer_append(out, SLICE("}"));
}

static void fill_display(struct output *output, struct slice content)
{
    buffer_append(&output->text, SLICE("{\"data\":"));
    append_bundle(&output->text, jsontext_member(content, "data"));
    buffer_printf(&output->text, ",\"metadata\":%.*s,\"output_type\":\"%s\"}",
                  SLICE_ARGS(json_edit_as_object(jsontext_member(content, "metadata"))),
                  output->kind == OUTPUT_RESULT ? "execute_result" : "display_data");
}

static void fill_error(struct output *output, struct slice content)
{
    struct buffer *out = &output->text;
    struct slice rest = jsontext_inside(jsontext_member(content, "traceback"));
    buffer_append(out, SLICE("{\"ename\":"));
    append_as_string(out, jsontext_member(content, "ename"));
    buffer_append(out, SLICE(",\"evalue\":"));
    append_as_string(out, jsontext_member(content, "evalue"));
    buffer_append(out, SLICE(",\"output_type\":\"error\",\"traceback\":["));
    for (struct slice line; jsontext_take_item(&rest, &line);) {
        jsontext_append_separator(out);
        append_as_string(out, line);
    }
    buffer_append(out, SLICE("]}"));
}

static void fill_stream(struct output *output, struct slice content)
{
    json_edit_append_joined(&output->text, jsontext_member(content, "text"));
}

static const struct output_type {
    const char *name;
    enum output_kind kind;
    void (*fill)(struct output *output, struct slice content);
} TYPES[] = {
    {"stream", OUTPUT_STDOUT, fill_stream},
    {"execute_result", OUTPUT_RESULT, fill_display},
    {"display_data", OUTPUT_OTHER, fill_display},
    {"error", OUTPUT_OTHER, fill_error},
};

struct slice outputs_display_id(struct slice content)
{
    struct slice id = jsontext_member(jsontext_member(content, "transient"), "display_id");
    return jsontext_unquoted(id).size ? id : SLICE("");
}

/* Returns false if there is no room for it. */
static bool charge(struct outputs *self, size_t size)
{
    if (self->size > OUTPUTS_MAX_SIZE)
        return false;
    self->size += size + sizeof(struct output);
    if (self->size > OUTPUTS_MAX_SIZE)
        buffer_printf(&open_output(self, OUTPUT_STDERR)->text,
                      "[redoubt] These outputs passed %s, and the rest are dropped.\n",
                      units_size(OUTPUTS_MAX_SIZE).text);
    return self->size <= OUTPUTS_MAX_SIZE;
}

static void add(struct outputs *self, const struct output_type *type, struct slice content)
{
    if (self->clear_next)
        outputs_free(self);
    if (!charge(self, content.size))
        return;
    bool is_stderr =
        type->kind == OUTPUT_STDOUT && slice_equals(jsontext_member(content, "name"), "\"stderr\"");
    struct output *output = open_output(self, is_stderr ? OUTPUT_STDERR : type->kind);
    struct slice id = type->fill == fill_display ? outputs_display_id(content) : SLICE("");
    type->fill(output, content);
    output->display_id = id.size ? slice_copy(id) : NULL;
}

void outputs_take(struct outputs *self, const char *type, struct slice content)
{
    if (!strcmp(type, "clear_output") && jsontext_bool(jsontext_member(content, "wait"), false))
        self->clear_next = true;
    else if (!strcmp(type, "clear_output"))
        outputs_free(self);
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        if (!strcmp(type, TYPES[i].name))
            add(self, &TYPES[i], content);
}

bool outputs_update(struct outputs *self, struct slice content)
{
    struct slice id = self->count ? outputs_display_id(content) : SLICE("");
    bool any = false;
    for (size_t i = 0; id.size && i < self->count; i++) {
        if (!self->items[i].display_id || !slice_equals(id, self->items[i].display_id))
            continue;
        any = true;
        size_t room = self->items[i].text.capacity;
        if (content.size > room && !charge(self, content.size - room))
            break;
        buffer_clear(&self->items[i].text);
        fill_display(&self->items[i], content);
    }
    return any;
}

void outputs_load(struct outputs *self, struct slice array)
{
    struct slice rest = jsontext_inside(array);
    outputs_free(self);
    for (struct slice item; jsontext_take_item(&rest, &item);) {
        AUTO_FREE char *type = slice_copy(jsontext_unquoted(jsontext_member(item, "output_type")));
        outputs_take(self, type, item);
    }
}

static void append_stream(const struct output *output, bool in_lines, struct buffer *out)
{
    buffer_printf(out, "{\"name\":\"%s\",\"output_type\":\"stream\",\"text\":",
                  output->kind == OUTPUT_STDERR ? "stderr" : "stdout");
    if (in_lines)
        json_edit_append_lines(out, buffer_slice(&output->text));
    else
        jsontext_append_string(out, buffer_slice(&output->text));
    buffer_append(out, SLICE("}"));
}

static void append_object(const struct output *output, uint32_t count, struct buffer *out)
{
    AUTO_BUFFER object = {0};
    AUTO_FREE char *number = count ? alloc_format("%u", count) : alloc_string("null");
    utf8_append_repaired(&object, buffer_slice(&output->text));
    if (output->kind == OUTPUT_RESULT)
        json_edit_set(&object, "execution_count", slice_of(number));
    buffer_append(out, buffer_slice(&object));
}

void outputs_append(const struct outputs *self, uint32_t count, bool in_lines, struct buffer *out)
{
    buffer_append(out, SLICE("["));
    for (size_t i = 0; i < self->count; i++) {
        jsontext_append_separator(out);
        if (self->items[i].kind <= OUTPUT_STDERR)
            append_stream(&self->items[i], in_lines, out);
        else
            append_object(&self->items[i], count, out);
    }
    buffer_append(out, SLICE("]"));
}
