/* One attempt at a repair: the request to the command, and the record in the notebook. */
#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "kernel/notebook/edits.h"
#include "kernel/runner/repair_command.h"
#include "kernel/runner/run_state.h"

#include <errno.h>
#include <inttypes.h>

#define CONTEXT_BUDGET 8000

/* The request */

static void append_cell(const struct runner *self, size_t index, struct buffer *out)
{
    jsontext_append_separator(out);
    buffer_printf(out, "{\"cell\":%zu,\"source\":", index);
    jsontext_append_string(out, buffer_slice(&self->notebook->cells[index].source));
    buffer_append(out, SLICE("}"));
}

static void append_upstream(const struct runner *self, struct slice context, struct buffer *out)
{
    AUTO_FREE bool *is_upstream = alloc_zeroed(self->notebook->count);
    struct slice rest =
        jsontext_inside(jsontext_member(jsontext_member(context, "error"), "upstream"));
    for (struct slice item; jsontext_take_item(&rest, &item);) {
        size_t index = execution_find_cell(self, jsontext_count(item, 0));
        if (index != SIZE_MAX)
            is_upstream[index] = true;
    }
    for (size_t i = 0; i < self->current; i++)
        if (is_upstream[i])
            append_cell(self, i, out);
}

static int append_request(struct runner *self, struct buffer *out, struct error *error)
{
    AUTO_BUFFER struct buffer failure = {0};
    AUTO_FREE char *options = alloc_format("{\"budget\":%d}", CONTEXT_BUDGET);
    execution_append_error(self, true, &failure);
    if (blocking_client_ask(&self->client, "redoubt_context_request", SLICE("{}"),
                            slice_of(options), error) < 0)
        return -EIO;
    struct slice reply = buffer_slice(&self->client.reply);
    struct slice text = jsontext_member(reply, "text");
    buffer_printf(out, "{\"cell\":%zu,\"attempt\":%" PRIu64 ",\"source\":", self->current,
                  self->traces[self->current].attempts);
    jsontext_append_string(out, buffer_slice(&self->notebook->cells[self->current].source));
    buffer_append(out, SLICE(",\"error\":"));
    jsontext_append_string(out, buffer_slice(&failure));
    buffer_printf(out, ",\"context\":\"%.*s\",\"upstream\":[", SLICE_ARGS(jsontext_unquoted(text)));
    append_upstream(self, jsontext_member(reply, "context"), out);
    buffer_append(out, SLICE("],\"cells\":["));
    for (size_t i = 0; i < self->notebook->count; i++)
        if (notebook_runs(&self->notebook->cells[i]))
            append_cell(self, i, out);
    buffer_append(out, SLICE("]}\n"));
    return 0;
}

/* The record */

static void open_record(struct runner *self)
{
    AUTO_BUFFER struct buffer headline = {0};
    struct buffer *record = &self->repair.record;
    execution_append_error(self, false, &headline);
    buffer_printf(record, "{\"attempt\":%" PRIu64 ",\"cell\":%zu,\"edits\":[],\"error\":",
                  self->traces[self->current].attempts, self->current);
    jsontext_append_string(record, buffer_slice(&headline));
    buffer_append(record, SLICE("}"));
}

static void set_list(struct buffer *object, const char *key, const struct buffer *items)
{
    AUTO_FREE char *list = alloc_format("[%.*s]", SLICE_ARGS(buffer_slice(items)));
    json_edit_set(object, key, slice_of(list));
}

/* After those of earlier runs, since they too are how the sources came to be. */
static void enter_record(struct buffer *metadata, struct slice record)
{
    AUTO_BUFFER struct buffer ours = {0};
    AUTO_BUFFER struct buffer records = {0};
    buffer_append(&ours, json_edit_as_object(jsontext_member(buffer_slice(metadata), "redoubt")));
    struct slice earlier = jsontext_member(buffer_slice(&ours), "repairs");
    struct slice rest = jsontext_opens_array(earlier) ? jsontext_inside(earlier) : SLICE("");
    for (struct slice item; jsontext_take_item(&rest, &item);)
        buffer_printf(&records, "%.*s,", SLICE_ARGS(item));
    buffer_append(&records, record);
    set_list(&ours, "repairs", &records);
    json_edit_set(metadata, "redoubt", buffer_slice(&ours));
}

void repair_conclude(struct runner *self)
{
    struct repair *repair = &self->repair;
    if (buffer_size(&repair->record)) {
        set_list(&repair->record, "reused", &repair->reused);
        set_list(&repair->record, "files_stay", &repair->files_stay);
        enter_record(&self->notebook->metadata, buffer_slice(&repair->record));
    }
    buffer_free(&repair->record);
    buffer_free(&repair->reused);
    buffer_free(&repair->files_stay);
}

/* The attempt */

static int get_edits(struct runner *self, bool *changed, struct error *error)
{
    AUTO_BUFFER struct buffer request = {0};
    AUTO_BUFFER struct buffer answer = {0};
    AUTO_BUFFER struct buffer edits = {0};
    if (append_request(self, &request, error) < 0 ||
        repair_command_ask(&self->client, self->options->repair, self->options->repair_timeout,
                           &request, &answer, error) < 0 ||
        edits_apply(self->notebook, buffer_slice(&answer), changed, &edits, error) < 0)
        return -EINVAL;
    set_list(&self->repair.record, "edits", &edits);
    return 0;
}

static void announce(struct runner *self, const bool *changed)
{
    AUTO_BUFFER struct buffer cells = {0};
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
    AUTO_BUFFER struct buffer problem = {0};
    self->traces[self->current].attempts++;
    repair_conclude(self);
    open_record(self);
    /* The command may take long, and this process be killed meanwhile. */
    if (self->options->output_file->name && runner_save(self, error) < 0)
        runner_say(self, "%s", error->text);
    if (get_edits(self, changed, error) == 0) {
        announce(self, changed);
        return rewind_after_repair(self, changed, error) < 0 ? -EIO : 1;
    }
    jsontext_append_string(&problem, slice_of(error->text));
    json_edit_set(&self->repair.record, "problem", buffer_slice(&problem));
    if (self->client.signal)
        return -EINTR;
    runner_say(self, "%s", error->text);
    return 0;
}
