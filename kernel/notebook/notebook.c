#include "kernel/notebook/notebook.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "kernel/notebook/parse_error.h"

#include <ctype.h>
#include <inttypes.h>
#include <jansson.h>

/* In metadata: its record of a run, which is no longer true. */
#define PAPERMILL "papermill"
#define FIRST_MINOR_WITH_IDS 5
#define MAX_SHOWN 40

/* Reading */

static int check_format(struct slice text, struct error *error)
{
    uint64_t format = jsontext_count(jsontext_member(text, "nbformat"), 0);
    if (!format)
        return error_set(error, "it is JSON, but no notebook: it has no number \"nbformat\"");
    if (format == 4)
        return 0;
    error_set(error, "it is in nbformat %" PRIu64 ", and only nbformat 4 can be run", format);
    return format > 4 ? -EINVAL
                      : error_advise(error, "`jupyter nbconvert --to notebook` converts it.");
}

static int check_language(struct slice metadata, struct error *error)
{
    struct slice name =
        jsontext_unquoted(jsontext_member(jsontext_member(metadata, "kernelspec"), "language"));
    if (!name.size)
        name =
            jsontext_unquoted(jsontext_member(jsontext_member(metadata, "language_info"), "name"));
    AUTO_FREE char *language = slice_copy(slice_head(name, MAX_SHOWN));
    if (name.size && !strcasestr(language, "python"))
        return error_set(error, "its language is %s, and Redoubt runs only Python", language);
    return 0;
}

static int parse_cell(struct notebook_cell *cell, struct slice text, struct error *error)
{
    struct slice type = jsontext_member(text, "cell_type");
    *cell = (struct notebook_cell){
        .text = text,
        .tags = jsontext_member(jsontext_member(text, "metadata"), "tags"),
        .is_code = slice_equals(type, "\"code\""),
    };
    if (!jsontext_is_string(type))
        return error_set(error, "it has no \"cell_type\"");
    if (!json_edit_append_joined(&cell->source, jsontext_member(text, "source")))
        return error_set(error, "its \"source\" is neither a string nor a list of strings");
    return 0;
}

int notebook_insert(struct notebook *self, size_t index, struct slice text, struct error *error)
{
    if (self->count == NOTEBOOK_MAX_CELLS)
        return error_set(error, "it has more than %d cells", NOTEBOOK_MAX_CELLS);
    self->cells = alloc_grow(self->cells, self->count, sizeof *self->cells);
    struct notebook_cell *cell = &self->cells[index];
    memmove(cell + 1, cell, (self->count++ - index) * sizeof *cell);
    return parse_cell(cell, text, error) < 0 ? error_wrap(error, "cell %zu", index) : 0;
}

int notebook_parse(struct notebook *self, struct slice text, struct error *error)
{
    slice_skip(&text, UTF8_BYTE_ORDER_MARK);
    if (!jsontext_is_object(text, JSONTEXT_NON_FINITE))
        return parse_error_explain(text, error);
    struct slice metadata = json_edit_as_object(jsontext_member(text, "metadata"));
    struct slice cells = jsontext_member(text, "cells");
    if (check_format(text, error) < 0 || check_language(metadata, error) < 0)
        return -EINVAL;
    if (!jsontext_opens_array(cells))
        return error_set(error, "it has no list \"cells\"");
    self->text = text;
    self->minor = jsontext_count(jsontext_member(text, "nbformat_minor"), 0);
    buffer_append(&self->metadata, metadata);
    cells = jsontext_inside(cells);
    for (struct slice cell; jsontext_take_item(&cells, &cell);) {
        if (notebook_insert(self, self->count, cell, error) < 0)
            return -EINVAL;
        if (jsontext_member(cell, "id").size)
            self->minor = GREATER(self->minor, FIRST_MINOR_WITH_IDS);
    }
    return 0;
}

void notebook_remove(struct notebook *self, size_t index)
{
    struct notebook_cell *cell = &self->cells[index];
    buffer_free(&cell->source);
    outputs_free(&cell->outputs);
    memmove(cell, cell + 1, (--self->count - index) * sizeof *cell);
}

void notebook_free(struct notebook *self)
{
    while (self->count)
        notebook_remove(self, self->count - 1);
    free(self->cells);
    buffer_free(&self->metadata);
    *self = (struct notebook){0};
}

void notebook_forget_papermill(struct notebook *self)
{
    for (size_t i = self->count; i-- > 0;)
        if (notebook_has_tag(&self->cells[i], "papermill-error-cell-tag"))
            notebook_remove(self, i);
    json_edit_remove(&self->metadata, PAPERMILL);
}

bool notebook_has_tag(const struct notebook_cell *cell, const char *tag)
{
    struct slice rest = jsontext_inside(cell->tags);
    for (struct slice item; jsontext_take_item(&rest, &item);)
        if (slice_equals(jsontext_unquoted(item), tag))
            return true;
    return false;
}

bool notebook_runs(const struct notebook_cell *cell)
{
    struct slice source = buffer_slice(&cell->source);
    for (size_t i = 0; cell->is_code && i < source.size; i++)
        if (!isspace((unsigned char)source.data[i]))
            return !notebook_has_tag(cell, "skip-execution");
    return false;
}

/* Writing */

/* By each id, the index of the first cell that has it. */
static json_t *index_ids(const struct notebook *self)
{
    json_t *owners = json_object();
    for (size_t i = self->count; i-- > 0;) {
        struct slice id = jsontext_member(self->cells[i].text, "id");
        if (jsontext_unquoted(id).size)
            json_object_setn_new_nocheck(owners, id.data, id.size, json_integer((json_int_t)i));
    }
    return owners;
}

static void ensure_id(struct buffer *cell, size_t index, json_t *owners)
{
    struct slice id = jsontext_member(buffer_slice(cell), "id");
    json_t *owner = json_object_getn(owners, id.data, id.size);
    bool has_own = owner && (size_t)json_integer_value(owner) == index;
    for (unsigned variant = 0; !has_own; variant++) {
        AUTO_FREE char *made = alloc_format("\"cell-%zu-%u\"", index, variant);
        has_own = !json_object_get(owners, made);
        json_edit_set(cell, "id", slice_of(made));
    }
}

/* Old outputs stay only in a cell that no run would replace them in. */
static void set_results(const struct notebook_cell *cell, struct buffer *object)
{
    static const struct outputs none;
    if (!notebook_runs(cell) && !cell->edited &&
        jsontext_opens_array(jsontext_member(cell->text, "outputs")) &&
        jsontext_member(cell->text, "execution_count").size)
        return;
    AUTO_BUFFER outputs = {0};
    AUTO_FREE char *count = cell->count ? alloc_format("%u", cell->count) : alloc_string("null");
    outputs_append(cell->count ? &cell->outputs : &none, cell->count, true, &outputs);
    json_edit_set(object, "execution_count", slice_of(count));
    json_edit_set(object, "outputs", buffer_slice(&outputs));
}

static void append_cell(const struct notebook *self, size_t index, json_t *owners,
                        struct buffer *out)
{
    const struct notebook_cell *cell = &self->cells[index];
    AUTO_BUFFER object = {0};
    AUTO_BUFFER source = {0};
    buffer_append(&object, cell->text);
    if (self->minor >= FIRST_MINOR_WITH_IDS)
        ensure_id(&object, index, owners);
    AUTO_BUFFER metadata = {0};
    buffer_append(&metadata, json_edit_as_object(jsontext_member(cell->text, "metadata")));
    json_edit_remove(&metadata, PAPERMILL);
    json_edit_set(&object, "metadata", buffer_slice(&metadata));
    if (cell->edited) {
        json_edit_append_lines(&source, buffer_slice(&cell->source));
        json_edit_set(&object, "source", buffer_slice(&source));
    }
    if (cell->is_code)
        set_results(cell, &object);
    jsontext_append_separator(out);
    buffer_append(out, buffer_slice(&object));
}

void notebook_append(const struct notebook *self, struct buffer *out)
{
    json_auto_t *owners = index_ids(self);
    AUTO_FREE char *minor = alloc_format("%" PRIu64, self->minor);
    AUTO_BUFFER whole = {0};
    AUTO_BUFFER cells = {0};
    buffer_append(&cells, SLICE("["));
    for (size_t i = 0; i < self->count; i++)
        append_cell(self, i, owners, &cells);
    buffer_append(&cells, SLICE("]"));
    buffer_append(&whole, self->text);
    json_edit_set(&whole, "nbformat_minor", slice_of(minor));
    json_edit_set(&whole, "metadata", buffer_slice(&self->metadata));
    json_edit_set(&whole, "cells", buffer_slice(&cells));
    json_edit_append_indented(out, buffer_slice(&whole));
}
