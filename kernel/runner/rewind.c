#include "kernel/runner/rewind.h"

#include "common/json/jsontext.h"

static int ask_about(struct runner *self, const char *type, size_t index, struct error *error)
{
    return runner_ask(self, type,
                      json_pack("{s:I}", "execution", (json_int_t)self->traces[index].execution),
                      error);
}

/* Files */

/* In the other modes, a new kernel finds the folder as the first one did. */
static bool write_limit_last(const struct runner *self)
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
        if ((index = runner_find_cell(self, jsontext_count(item, 0))) != SIZE_MAX)
            self->traces[index].wrote_files = true;
    for (struct slice item; jsontext_take_item(&code, &item);)
        if ((index = runner_find_cell(self, jsontext_count(item, 0))) != SIZE_MAX)
            self->traces[index].wrote_code = true;
}

static void tell_of_files(struct runner *self, size_t index)
{
    if (!self->traces[index].wrote_files || !write_limit_last(self))
        return;
    self->traces[index].wrote_files = false;
    runner_say(self, "whatever cell %zu wrote to files before the repair is not taken back", index);
    json_array_append_new(json_object_get(self->repair, "files_stay"),
                          json_integer((json_int_t)index));
}

void rewind_supersede(struct runner *self)
{
    const struct trace *trace = &self->traces[self->current];
    if (trace->wrote_code)
        runner_doubt(self, "cell %zu had written Python source, which may have been imported",
                     self->current);
    if (trace->wrote_files && !write_limit_last(self))
        runner_doubt(self, "cell %zu had written files", self->current);
    tell_of_files(self, self->current);
}

/* Going back */

const char *rewind_find_hazard(struct runner *self, size_t index, bool has_just_run)
{
    struct error error;
    json_t *content = json_pack(
        "{s:o}", "code", jsontree_string(buffer_slice(&self->notebook->cells[index].source)));
    if (runner_ask(self, "redoubt_analyse_request", content, &error) < 0 ||
        !blocking_client_succeeded(&self->client))
        return "could not be analysed";
    struct slice reply = buffer_slice(&self->client.request.reply);
    /* After a rewind the kernel's count goes on, and its history has the failed attempt. */
    if (jsontext_bool(jsontext_member(reply, "uses_history"), true))
        return "uses the numbers or the history of executions";
    bool is_busy = has_just_run && jsontext_bool(jsontext_member(reply, "background"), true);
    return is_busy ? "leaves work in the background, which cannot be taken back" : NULL;
}

static void find_hazards(struct runner *self, size_t first)
{
    if (self->options->always_restart)
        runner_doubt(self, "--restart is given");
    if (self->has_comms)
        runner_doubt(self, "the state of widgets cannot be taken back");
    for (size_t i = 0; i < self->notebook->count && !self->doubt; i++) {
        const struct notebook_cell *cell = &self->notebook->cells[i];
        const struct trace *trace = &self->traces[i];
        const char *hazard = trace->hazard || !notebook_runs(cell)
                                 ? trace->hazard
                                 : rewind_find_hazard(self, i, false);
        if (hazard)
            runner_doubt(self, "cell %zu %s", i, hazard);
        if (i >= first && trace->updates_others)
            runner_doubt(self, "cell %zu has updated the display of another", i);
    }
}

/* Returns the cell to go further back to, since a file of its has been written over. */
static size_t take_back(struct runner *self, size_t first)
{
    struct slice reply = buffer_slice(&self->client.request.reply);
    if (!blocking_client_succeeded(&self->client))
        runner_doubt(self, "the kernel cannot go back to before cell %zu", first);
    note_writers(self, reply);
    for (size_t i = first; i < self->notebook->count; i++) {
        if (self->traces[i].status == CELL_STATUS_DONE)
            self->traces[i].status = CELL_STATUS_REWOUND;
        self->count -= i < self->current && self->notebook->cells[i].count;
        self->notebook->cells[i].count = 0;
    }
    self->current = first;
    self->has_rewound = true;
    return runner_find_cell(self, jsontext_count(jsontext_member(reply, "overwritten"), 0));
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
    if (!jsontext_bool(jsontext_member(buffer_slice(&self->client.request.reply), "reused"), false))
        return 0;
    trace->status = CELL_STATUS_DONE;
    trace->wrote_files = trace->wrote_code = false;
    self->notebook->cells[self->current].count = self->count + 1;
    json_array_append_new(json_object_get(self->repair, "reused"),
                          json_integer((json_int_t)self->current));
    return 1;
}

int rewind_restart(struct runner *self, struct error *error)
{
    runner_say(self, "running all cells again in a new kernel, because %s", self->doubt);
    json_object_set_new(self->repair, "restart", jsontree_string(slice_of(self->doubt)));
    json_array_clear(json_object_get(self->repair, "reused"));
    alloc_free_at(&self->doubt);
    size_t first = 0;
    while (first < self->notebook->count && self->traces[first].status != CELL_STATUS_DONE)
        first++;
    if (first < self->notebook->count &&
        ask_about(self, "redoubt_rewind_request", first, error) == 0)
        note_writers(self, buffer_slice(&self->client.request.reply));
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
