#include "kernel/runner/repair.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "kernel/notebook/repair_edits.h"
#include "kernel/runner/execution.h"
#include "kernel/runner/repair_command.h"
#include "kernel/runner/rewind.h"

#include <inttypes.h>

#define CONTEXT_BUDGET 8000

/* The request */

static json_t *encode_cell(const struct runner *self, size_t index)
{
    return json_pack("{s:I, s:o}", "cell", (json_int_t)index, "source",
                     jsontree_string(buffer_slice(&self->notebook->cells[index].source)));
}

static json_t *list_upstream(const struct runner *self, const json_t *counts)
{
    json_t *cells = json_array();
    for (size_t i = 0; i < self->current; i++)
        for (size_t j = 0; j < json_array_size(counts); j++)
            if (self->traces[i].status == CELL_STATUS_DONE &&
                self->traces[i].execution == json_integer_value(json_array_get(counts, j)))
                json_array_append_new(cells, encode_cell(self, i));
    return cells;
}

/* As plain text: its first line alone, or with `frames`. */
static json_t *encode_error(struct runner *self, bool frames)
{
    AUTO_BUFFER text = {0};
    execution_append_error(self, frames, &text);
    return jsontree_string(buffer_slice(&text));
}

static int append_request(struct runner *self, struct buffer *out, struct error *error)
{
    if (runner_ask(self, "redoubt_context_request", json_pack("{s:i}", "budget", CONTEXT_BUDGET),
                   error) < 0)
        return -EIO;
    json_auto_t *reply =
        jsontree_load(buffer_slice(&self->client.request.reply), SIZE_MAX, JSON_ALLOW_NUL);
    const json_t *failure = json_object_get(json_object_get(reply, "context"), "error");
    json_t *cells = json_array();
    for (size_t i = 0; i < self->notebook->count; i++)
        if (notebook_runs(&self->notebook->cells[i]))
            json_array_append_new(cells, encode_cell(self, i));
    json_t *request = encode_cell(self, self->current);
    json_object_update_new(
        request,
        json_pack("{s:I, s:o, s:O?, s:o, s:o}", "attempt",
                  (json_int_t)self->traces[self->current].attempts, "error",
                  encode_error(self, true), "context", json_object_get(reply, "text"), "upstream",
                  list_upstream(self, json_object_get(failure, "upstream")), "cells", cells));
    jsontree_append_new(out, request);
    buffer_append(out, SLICE("\n"));
    return 0;
}

/* The record */

/* After those of earlier runs, since they too are how the sources came to be. */
void repair_conclude(struct runner *self)
{
    struct buffer *metadata = &self->notebook->metadata;
    AUTO_BUFFER ours = {0};
    AUTO_BUFFER records = {0};
    if (!self->repair)
        return;
    buffer_append(&ours, json_edit_as_object(jsontext_member(buffer_slice(metadata), "redoubt")));
    struct slice earlier = jsontext_member(buffer_slice(&ours), "repairs");
    struct slice rest = jsontext_opens_array(earlier) ? jsontext_inside(earlier) : SLICE("");
    buffer_append(&records, SLICE("["));
    for (struct slice item; jsontext_take_item(&rest, &item);)
        buffer_printf(&records, "%.*s,", SLICE_ARGS(item));
    jsontree_append_new(&records, self->repair);
    self->repair = NULL;
    buffer_append(&records, SLICE("]"));
    json_edit_set(&ours, "repairs", buffer_slice(&records));
    json_edit_set(metadata, "redoubt", buffer_slice(&ours));
}

/* The attempt */

static int get_edits(struct runner *self, bool *changed, struct error *error)
{
    AUTO_BUFFER request = {0};
    AUTO_BUFFER answer = {0};
    if (append_request(self, &request, error) < 0 ||
        repair_command_ask(&self->client, self->options->repair, self->options->repair_timeout,
                           &request, &answer, error) < 0 ||
        repair_edits_apply(self->notebook, buffer_slice(&answer), changed,
                           json_object_get(self->repair, "edits"), error) < 0)
        return -EINVAL;
    return 0;
}

static void announce(struct runner *self, const bool *changed)
{
    AUTO_BUFFER cells = {0};
    for (size_t i = 0; i < self->notebook->count; i++)
        if (changed[i])
            buffer_printf(&cells, "%scell %zu", buffer_size(&cells) ? ", " : "", i);
    runner_say(self, "repair %" PRIu64 " of %" PRIu64 " for cell %zu edits %s",
               self->traces[self->current].attempts, self->options->attempts, self->current,
               buffer_size(&cells) ? buffer_string(&cells) : "nothing");
}

int repair_attempt(struct runner *self, struct error *error)
{
    AUTO_FREE bool *changed = alloc_zeroed(self->notebook->count);
    self->traces[self->current].attempts++;
    repair_conclude(self);
    self->repair = json_pack("{s:I, s:I, s:[], s:o, s:[], s:[]}", "attempt",
                             (json_int_t)self->traces[self->current].attempts, "cell",
                             (json_int_t)self->current, "edits", "error", encode_error(self, false),
                             "files_stay", "reused");
    /* The command may take long, and this process be killed meanwhile. */
    if (self->options->output_file->name && runner_save(self, error) < 0)
        runner_say(self, "%s", error->text);
    if (get_edits(self, changed, error) == 0) {
        announce(self, changed);
        return rewind_after_repair(self, changed, error) < 0 ? -EIO : 1;
    }
    json_object_set_new(self->repair, "problem", jsontree_string(slice_of(error->text)));
    if (self->client.signal)
        return -EINTR;
    runner_say(self, "%s", error->text);
    return 0;
}
