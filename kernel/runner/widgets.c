#include "kernel/runner/widgets.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "kernel/notebook/outputs.h"

#include <openssl/evp.h>

struct widget {
    char *id; /* as a JSON string */
    struct buffer state;
    struct buffer buffers; /* an object, by the text of their paths */
    /* Of an Output widget. */
    bool is_output, unsent;
    struct outputs outputs;
};

static size_t size_of(const struct widget *widget)
{
    return buffer_size(&widget->state) + buffer_size(&widget->buffers) + widget->outputs.size;
}

/* Once they are too large, they stay as they are. */
static bool is_full(const struct widgets *self)
{
    return self->size > OUTPUTS_MAX_SIZE;
}

static void note_growth(struct widgets *self, const struct widget *widget, size_t before)
{
    self->size = self->size - before + size_of(widget);
    if (is_full(self))
        log_line("the state of the widgets passed %s, so later changes to it are not saved",
                 units_size(OUTPUTS_MAX_SIZE).text);
}

static struct widget *find_or_add(struct widgets *self, struct slice id, struct slice state)
{
    json_t *number = json_object_getn(self->index, id.data, id.size);
    struct slice model = jsontext_member(state, "_model_name");
    if (number)
        return &self->items[json_integer_value(number)];
    if (!jsontext_is_string(id) || !jsontext_is_string(model) || is_full(self))
        return NULL;
    self->index = self->index ? self->index : json_object();
    json_object_setn_new_nocheck(self->index, id.data, id.size,
                                 json_integer((json_int_t)self->count));
    self->size += sizeof *self->items + 2 * id.size;
    self->items = alloc_grow(self->items, self->count, sizeof *self->items);
    self->items[self->count] =
        (struct widget){.id = slice_copy(id), .is_output = slice_equals(model, "\"OutputModel\"")};
    return &self->items[self->count++];
}

static void take_buffers(struct widget *widget, struct slice paths,
                         const struct client_message *message)
{
    struct slice rest = jsontext_inside(paths);
    struct slice path;
    for (size_t i = 0; i < message->buffer_count && jsontext_take_item(&rest, &path); i++) {
        struct slice bytes = message->buffers[i];
        AUTO_FREE unsigned char *encoded = alloc_zeroed(bytes.size / 3 * 4 + 5);
        EVP_EncodeBlock(encoded, (const unsigned char *)bytes.data, (int)bytes.size);
        AUTO_FREE char *key = slice_copy(path);
        AUTO_FREE char *entry = alloc_format(
            "{\"data\":\"%s\",\"encoding\":\"base64\",\"path\":%s}", (char *)encoded, key);
        json_edit_set(&widget->buffers, key, slice_of(entry));
    }
}

/* An Output widget captures for as long as its state names a request. */
static void follow_capture(struct widgets *self, const struct widget *widget, struct slice request)
{
    size_t number = (size_t)(widget - self->items);
    size_t kept = 0;
    for (size_t i = 0; i < self->depth; i++)
        if (self->capturing[i] != number)
            self->capturing[kept++] = self->capturing[i];
    self->depth = kept;
    if (jsontext_unquoted(request).size) {
        self->capturing = alloc_resize(self->capturing, self->depth + 1, sizeof number);
        self->capturing[self->depth++] = number;
    }
}

void widgets_take_comm(struct widgets *self, const struct client_message *message)
{
    struct slice data = jsontext_member(message->content, "data");
    struct slice state = jsontext_member(data, "state");
    struct slice request = jsontext_member(state, "msg_id");
    struct slice outputs = jsontext_member(state, "outputs");
    struct widget *widget = find_or_add(self, jsontext_member(message->content, "comm_id"), state);
    if (widget && widget->is_output && request.size)
        follow_capture(self, widget, request);
    if (!widget || is_full(self))
        return;
    size_t before = size_of(widget);
    json_edit_merge(&widget->state, state);
    take_buffers(widget, jsontext_member(data, "buffer_paths"), message);
    if (widget->is_output && outputs.size)
        outputs_load(&widget->outputs, outputs);
    note_growth(self, widget, before);
}

bool widgets_capture(struct widgets *self, const struct client_message *message)
{
    if (!self->depth || is_full(self))
        return self->depth > 0;
    struct widget *widget = &self->items[self->capturing[self->depth - 1]];
    size_t before = size_of(widget);
    outputs_update(&widget->outputs, message->content);
    outputs_take(&widget->outputs, message->type, message->content);
    widget->unsent = true;
    note_growth(self, widget, before);
    return true;
}

void widgets_end_cell(struct widgets *self, struct client *client)
{
    self->depth = 0;
    for (size_t i = 0; i < self->count; i++) {
        struct widget *widget = &self->items[i];
        AUTO_BUFFER content = {0};
        if (!widget->unsent)
            continue;
        widget->unsent = false;
        buffer_printf(&content,
                      "{\"comm_id\":%s,\"data\":{\"method\":\"update\",\"buffer_paths\":[],"
                      "\"state\":{\"outputs\":",
                      widget->id);
        outputs_append(&widget->outputs, 0, false, &content);
        buffer_append(&content, SLICE("}}}"));
        client_tell(client, "comm_msg", buffer_slice(&content));
    }
}

static void append_buffers(const struct widget *widget, struct buffer *out)
{
    struct slice rest = jsontext_inside(buffer_slice(&widget->buffers));
    buffer_append(out, SLICE("\"buffers\":["));
    for (struct slice path, entry; jsontext_take_member(&rest, &path, &entry);) {
        jsontext_append_separator(out);
        utf8_append_repaired(out, entry);
    }
    buffer_append(out, SLICE("],"));
}

static void append_widget(const struct widget *widget, struct buffer *out)
{
    static const char *const lifted[] = {"_model_module", "_model_module_version", "_model_name"};
    AUTO_BUFFER state = {0};
    AUTO_BUFFER outputs = {0};
    utf8_append_repaired(&state, json_edit_as_object(buffer_slice(&widget->state)));
    outputs_append(&widget->outputs, 0, false, &outputs);
    if (widget->is_output)
        json_edit_set(&state, "outputs", buffer_slice(&outputs));
    utf8_append_repaired(out, slice_of(widget->id));
    buffer_append(out, SLICE(":{"));
    if (buffer_size(&widget->buffers))
        append_buffers(widget, out);
    for (size_t i = 0; i < COUNT_OF(lifted); i++) {
        struct slice value = jsontext_member(buffer_slice(&state), lifted[i]);
        buffer_printf(out, "\"%s\":%.*s,", lifted[i] + 1,
                      SLICE_ARGS(value.size ? value : SLICE("null")));
    }
    buffer_printf(out, "\"state\":%s}", buffer_string(&state));
}

void widgets_append_state(const struct widgets *self, struct buffer *out)
{
    buffer_append(out, SLICE("{\"application/vnd.jupyter.widget-state+json\":{\"state\":{"));
    for (size_t i = 0; i < self->count; i++) {
        jsontext_append_separator(out);
        append_widget(&self->items[i], out);
    }
    buffer_append(out, SLICE("},\"version_major\":2,\"version_minor\":0}}"));
}

void widgets_free(struct widgets *self)
{
    for (size_t i = 0; i < self->count; i++) {
        free(self->items[i].id);
        buffer_free(&self->items[i].state);
        buffer_free(&self->items[i].buffers);
        outputs_free(&self->items[i].outputs);
    }
    free(self->items);
    free(self->capturing);
    json_decref(self->index);
    *self = (struct widgets){0};
}
