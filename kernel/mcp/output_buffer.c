#include "kernel/mcp/output_buffer.h"

#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "kernel/output/terminal.h"

#define MAX_OPEN_LINE (64 * KIB)
#define MAX_LATEST_SIZE 200
#define MAX_UPDATE_SIZE (2 * IMAGES_MAX_IMAGE_SIZE)

static void close_line(struct output_buffer *self, struct buffer *line)
{
    if (buffer_size(line))
        truncated_add(&self->text, buffer_slice(line));
    buffer_clear(line);
}

/* Drops what a progress bar has drawn over. */
static void drop_redrawn(struct buffer *line)
{
    struct slice text = buffer_slice(line);
    while (text.size && text.data[text.size - 1] == '\r')
        text.size--;
    const char *last = memrchr(text.data, '\r', text.size);
    buffer_consume(line, last ? (size_t)(last - text.data) : 0);
}

/* A nested bar moves the cursor up, so that the next newline leads back to its own row. */
static void fold_rises(struct buffer *text)
{
    static const char rise[] = "\033[A\n";
    AUTO_BUFFER folded = {0};
    struct slice rest = buffer_slice(text);
    struct slice part;
    for (const char *found; (found = memmem(rest.data, rest.size, rise, strlen(rise)));) {
        slice_take(&rest, (size_t)(found - rest.data), &part);
        buffer_append(&folded, part);
        buffer_append(&folded, SLICE("\r"));
        slice_take(&rest, strlen(rise), &part);
    }
    buffer_append(&folded, rest);
    buffer_set(text, buffer_slice(&folded));
}

static void note_latest(struct output_buffer *self, struct slice text)
{
    AUTO_BUFFER plain = {0};
    text.size -= text.size && text.data[text.size - 1] == '\n';
    const char *newline = memrchr(text.data, '\n', text.size);
    struct slice older;
    slice_take(&text, newline ? (size_t)(newline + 1 - text.data) : 0, &older);
    terminal_append_plain(&plain, text);
    if (buffer_size(&plain))
        buffer_set(&self->latest, utf8_head(buffer_slice(&plain), MAX_LATEST_SIZE));
}

static void take_stream(struct output_buffer *self, struct slice content)
{
    struct buffer *line =
        &self->open_lines[slice_equals(jsontext_member(content, "name"), "\"stderr\"")];
    jsontext_append_decoded(line, jsontext_member(content, "text"));
    fold_rises(line);
    struct slice text = buffer_slice(line);
    const char *newline = memrchr(text.data, '\n', text.size);
    size_t whole = newline ? (size_t)(newline + 1 - text.data) : 0;
    note_latest(self, text);
    /* A notice is not to continue a line that the cell has left open. */
    if (whole && line == &self->open_lines[1])
        truncated_add_lines(&self->text, slice_head(text, whole));
    else
        truncated_add(&self->text, slice_head(text, whole));
    buffer_consume(line, whole);
    drop_redrawn(line);
    if (buffer_size(line) > MAX_OPEN_LINE)
        close_line(self, line);
}

static struct slice find_first(struct slice bundle, const char *const *types)
{
    struct slice value = SLICE("");
    while (*types && !value.size)
        value = jsontext_member(bundle, *types++);
    return value;
}

static void show(struct output_buffer *self, struct slice bundle)
{
    static const char *const images[] = {"image/png", "image/jpeg", "image/gif", "image/webp",
                                         NULL};
    /* Beside the first two, the plain text only names the object. */
    static const char *const texts[] = {"text/markdown", "application/json", "text/plain",
                                        "text/html", NULL};
    AUTO_BUFFER words = {0};
    struct slice image = find_first(bundle, images);
    struct slice text = find_first(bundle, texts);
    if (image.size) {
        images_add(&self->images, image, &words);
        buffer_printf(&words, "%s", text.size ? " " : "");
    }
    if (jsontext_is_string(text))
        jsontext_append_decoded(&words, text);
    else
        buffer_append(&words, text);
    close_line(self, &self->open_lines[0]);
    truncated_add_lines(&self->text, buffer_slice(&words));
}

static void take_display(struct output_buffer *self, struct slice content)
{
    show(self, jsontext_member(content, "data"));
}

static void take_update(struct output_buffer *self, struct slice content)
{
    struct slice id = jsontext_member(jsontext_member(content, "transient"), "display_id");
    for (size_t i = 0; id.size && content.size < MAX_UPDATE_SIZE && i < OUTPUT_BUFFER_MAX_UPDATES;
         i++) {
        if (!buffer_size(&self->updates[i].id))
            buffer_append(&self->updates[i].id, id);
        if (slice_is_same(buffer_slice(&self->updates[i].id), id)) {
            buffer_set(&self->updates[i].bundle, jsontext_member(content, "data"));
            return;
        }
    }
    take_display(self, content);
}

/* IPython puts a rule and a title, which the last line repeats, above the frames. */
static bool is_decoration(struct slice line)
{
    static const char title[] = "  Traceback (most recent call last)";
    return !line.size || slice_starts_with(line, "----------") ||
           memmem(line.data, line.size, title, strlen(title));
}

static void take_error(struct output_buffer *self, struct slice content)
{
    AUTO_BUFFER coloured = {0};
    AUTO_BUFFER plain = {0};
    struct slice items = jsontext_inside(jsontext_member(content, "traceback"));
    for (struct slice item; jsontext_take_item(&items, &item);) {
        jsontext_append_decoded(&coloured, item);
        buffer_printf(&coloured, "\n");
    }
    if (!buffer_size(&coloured)) {
        jsontext_append_decoded(&coloured, jsontext_member(content, "ename"));
        buffer_printf(&coloured, ": ");
        jsontext_append_decoded(&coloured, jsontext_member(content, "evalue"));
    }
    terminal_append_plain(&plain, buffer_slice(&coloured));
    for (struct slice rest = buffer_slice(&plain), line; slice_take_line(&rest, &line);)
        if (!is_decoration(line))
            truncated_add_lines(&self->errors, line);
}

static void take_clear(struct output_buffer *self, struct slice content)
{
    self->clear_owed = jsontext_bool(jsontext_member(content, "wait"), false);
    if (!self->clear_owed)
        output_buffer_free(self);
}

void output_buffer_add(struct output_buffer *output, const char *type, struct slice content)
{
    static const struct {
        const char *type;
        void (*take)(struct output_buffer *self, struct slice content);
    } outputs[] = {{"stream", take_stream},
                   {"display_data", take_display},
                   {"execute_result", take_display},
                   {"update_display_data", take_update},
                   {"error", take_error},
                   {"clear_output", take_clear}};
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        if (strcmp(type, outputs[i].type) != 0)
            continue;
        if (output->clear_owed && outputs[i].take != take_clear)
            output_buffer_free(output);
        outputs[i].take(output, content);
    }
}

void output_buffer_add_reply(struct output_buffer *self, struct slice reply)
{
    struct slice payloads = jsontext_inside(jsontext_member(reply, "payload"));
    for (struct slice payload; jsontext_take_item(&payloads, &payload);)
        take_display(self, payload);
    if (!jsontext_member(reply, "ename").size)
        return;
    /* The error that ended the cell takes the place of those that it showed and survived. */
    truncated_free(&self->errors);
    take_error(self, reply);
}

void output_buffer_move(struct output_buffer *self, struct buffer *text, struct images *images)
{
    for (size_t i = 0; i < COUNT_OF(self->open_lines); i++) {
        close_line(self, &self->open_lines[i]);
        truncated_add_lines(&self->text, SLICE(""));
    }
    for (size_t i = 0; i < OUTPUT_BUFFER_MAX_UPDATES; i++)
        show(self, buffer_slice(&self->updates[i].bundle));
    truncated_move(&self->text, text);
    truncated_move(&self->errors, text);
    *images = self->images;
    self->images = (struct images){0};
    output_buffer_free(self);
}

void output_buffer_free(struct output_buffer *self)
{
    truncated_free(&self->text);
    truncated_free(&self->errors);
    images_free(&self->images);
    for (size_t i = 0; i < COUNT_OF(self->open_lines); i++)
        buffer_free(&self->open_lines[i]);
    for (size_t i = 0; i < OUTPUT_BUFFER_MAX_UPDATES; i++) {
        buffer_free(&self->updates[i].id);
        buffer_free(&self->updates[i].bundle);
    }
    buffer_free(&self->latest);
    self->clear_owed = false;
}
