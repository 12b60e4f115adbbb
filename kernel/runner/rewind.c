/* After a repair: the least work that gives what a clean run of the notebook would. */
#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "kernel/runner/hazards.h"
#include "kernel/runner/run_state.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

void rewind_doubt(struct runner *self, const char *format, ...)
{
    char text[400];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!self->doubt)
        self->doubt = alloc_string(text);
}

static int ask_about(struct runner *self, const char *type, size_t index, struct error *error)
{
    AUTO_FREE char *content = alloc_format("{\"execution\":%u}", self->traces[index].execution);
    return blocking_client_ask(&self->client, type, SLICE("{}"), slice_of(content), error);
}

/* Files */

/* In the other modes, a new kernel finds the folder as the first one did. */
static bool writes_last(const struct runner *self)
{
    enum files_mode mode = self->options->policy->files;
    return mode == FILES_GUARDED || mode == FILES_RW;
}

static void note_writers(struct runner *self, struct slice reply)
{
    struct slice files = jsontext_inside(jsontext_member(reply, "wrote_files"));
    struct slice code = jsontext_inside(jsontext_member(reply, "wrote_code"));
    size_t index;
    for (struct slice item; jsontext_take_item(&files, &item);)
        if ((index = execution_find_cell(self, jsontext_count(item, 0))) != SIZE_MAX)
            self->traces[index].wrote_files = true;
    for (struct slice item; jsontext_take_item(&code, &item);)
        if ((index = execution_find_cell(self, jsontext_count(item, 0))) != SIZE_MAX)
            self->traces[index].wrote_code = true;
}

static void tell_of_files(struct runner *self, size_t index)
{
    if (!self->traces[index].wrote_files || !writes_last(self))
        return;
    self->traces[index].wrote_files = false;
    runner_say(self, "whatever cell %zu wrote to files before the repair is not taken back", index);
    jsontext_append_separator(&self->repair.files_stay);
    buffer_printf(&self->repair.files_stay, "%zu", index);
}

void rewind_supersede(struct runner *self)
{
    const struct trace *trace = &self->traces[self->current];
    if (trace->wrote_code)
        rewind_doubt(self, "cell %zu had written Python source, which may have been imported",
                     self->current);
    if (trace->wrote_files && !writes_last(self))
        rewind_doubt(self, "cell %zu had written files", self->current);
    tell_of_files(self, self->current);
}

/* Going back */

static void find_hazards(struct runner *self, size_t first)
{
    if (self->options->always_restart)
        rewind_doubt(self, "--restart is given");
    if (self->has_comms)
        rewind_doubt(self, "the state of widgets cannot be taken back");
    for (size_t i = 0; i < self->notebook->count && !self->doubt; i++) {
        const struct notebook_cell *cell = &self->notebook->cells[i];
        const struct trace *trace = &self->traces[i];
        const char *hazard = notebook_runs(cell) ? hazards_find(buffer_slice(&cell->source)) : NULL;
        hazard = trace->hazard ? trace->hazard : hazard;
        if (hazard)
            rewind_doubt(self, "cell %zu %s", i, hazard);
        if (i >= first && trace->updates_others)
            rewind_doubt(self, "cell %zu has updated the display of another", i);
    }
}

/* Returns the cell to go further back to, since a file of its has been written over. */
static size_t take_back(struct runner *self, size_t first)
{
    struct slice reply = buffer_slice(&self->client.reply);
    if (!blocking_client_succeeded(&self->client))
        rewind_doubt(self, "the kernel cannot go back to before cell %zu", first);
    note_writers(self, reply);
    for (size_t i = first; i < self->notebook->count; i++) {
        if (self->traces[i].status == CELL_STATUS_DONE)
            self->traces[i].status = CELL_STATUS_REWOUND;
        self->count -= i < self->current && self->notebook->cells[i].count;
        self->notebook->cells[i].count = 0;
    }
    self->current = first;
    self->has_rewound = true;
    return execution_find_cell(self, jsontext_count(jsontext_member(reply, "overwritten"), 0));
}

/* The current cell is done, so there is an execution to go back to. */
static int rewind_to(struct runner *self, size_t first, struct error *error)
{
    while (first != SIZE_MAX) {
        size_t done = first;
        while (self->traces[done].status != CELL_STATUS_DONE)
            done++;
        if (ask_about(self, "redoubt_rewind_request", done, error) < 0)
            return -EIO;
        first = take_back(self, first);
    }
    return 0;
}

int rewind_after_repair(struct runner *self, const bool *changed, struct error *error)
{
    size_t first = 0;
    while (first < self->current && !(changed[first] && self->notebook->cells[first].is_code))
        first++;
    /* Also before a restart, to learn which cells have written files. */
    int result = rewind_to(self, first, error);
    find_hazards(self, self->current);
    for (size_t i = 0; i < self->notebook->count; i++)
        if (changed[i])
            self->traces[i].status = CELL_STATUS_NONE;
    return result;
}

int rewind_reuse(struct runner *self, struct error *error)
{
    struct trace *trace = &self->traces[self->current];
    if (trace->status != CELL_STATUS_REWOUND || trace->failed)
        return 0;
    if (ask_about(self, "redoubt_reuse_request", self->current, error) < 0)
        return -EIO;
    if (!jsontext_bool(jsontext_member(buffer_slice(&self->client.reply), "reused"), false))
        return 0;
    trace->status = CELL_STATUS_DONE;
    trace->wrote_files = trace->wrote_code = false;
    self->notebook->cells[self->current].count = self->count + 1;
    jsontext_append_separator(&self->repair.reused);
    buffer_printf(&self->repair.reused, "%zu", self->current);
    return 1;
}

int rewind_restart(struct runner *self, struct error *error)
{
    AUTO_BUFFER struct buffer reason = {0};
    runner_say(self, "running all cells again in a new kernel, because %s", self->doubt);
    jsontext_append_string(&reason, slice_of(self->doubt));
    json_edit_set(&self->repair.record, "restart", buffer_slice(&reason));
    buffer_clear(&self->repair.reused);
    alloc_free_at(&self->doubt);
    size_t first = 0;
    while (first < self->notebook->count && self->traces[first].status != CELL_STATUS_DONE)
        first++;
    if (first < self->notebook->count &&
        ask_about(self, "redoubt_rewind_request", first, error) == 0)
        note_writers(self, buffer_slice(&self->client.reply));
    if (blocking_client_start(&self->client, error) < 0)
        return -EIO;
    for (size_t i = 0; i < self->notebook->count; i++) {
        tell_of_files(self, i);
        self->traces[i] = (struct trace){.attempts = self->traces[i].attempts};
        self->notebook->cells[i].count = 0;
        outputs_free(&self->notebook->cells[i].outputs);
    }
    widgets_free(&self->widgets);
    self->current = self->count = 0;
    self->has_comms = self->has_rewound = false;
    return 0;
}
