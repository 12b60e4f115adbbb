#include "kernel/runner/execution.h"
#include "kernel/runner/repair.h"
#include "kernel/runner/rewind.h"

#include <inttypes.h>
#include <stdio.h>

#define EXIT_BY_SIGNAL 128

enum verdict { GO_ON, STOP };

static void tell_of_failure(struct runner *self, bool with_frames)
{
    AUTO_BUFFER text = {0};
    execution_append_error(self, with_frames, &text);
    struct slice rest = buffer_slice(&text);
    struct slice headline = SLICE("");
    slice_take_line(&rest, &headline);
    runner_say(self, "cell %zu failed: %.*s", self->current, SLICE_ARGS(headline));
    if (rest.size)
        fprintf(stderr, "%.*s\n", SLICE_ARGS(rest));
}

static void advance(struct runner *self)
{
    self->count += self->notebook->cells[self->current++].count > 0;
}

static int meet_failure(struct runner *self, struct error *error)
{
    const struct run_options *options = self->options;
    bool repairs = options->repair && self->traces[self->current].attempts < options->attempts;
    tell_of_failure(self, !repairs);
    int repaired = repairs ? repair_attempt(self, error) : 0;
    if (repaired)
        return repaired < 0 ? repaired : GO_ON;
    if (options->repair && !repairs)
        runner_say(self, "cell %zu still fails after %" PRIu64 " repair%s (--attempts)",
                   self->current, options->attempts, options->attempts == 1 ? "" : "s");
    advance(self);
    return options->keep_going ? GO_ON : STOP;
}

/* Deals with the current cell, and moves on or back. Returns a verdict or a negative errno. */
static int take_step(struct runner *self, struct error *error)
{
    struct trace *trace = &self->traces[self->current];
    int reused = rewind_reuse(self, error);
    if (reused < 0)
        return reused;
    if (!reused)
        rewind_supersede(self);
    bool runs = !reused && !self->doubt && notebook_runs(&self->notebook->cells[self->current]);
    if (runs && execution_run(self, error) < 0)
        return -EIO;
    if (runs && self->options->repair)
        trace->hazard = rewind_find_hazard(self, self->current, true);
    if (runs && trace->failed && !self->doubt)
        return meet_failure(self, error);
    advance(self);
    return runs && trace->has_exited && !self->doubt ? STOP : GO_ON;
}

static void show_progress(struct runner *self)
{
    size_t total = 0;
    for (size_t i = 0; self->progress.loop && i < self->notebook->count; i++)
        total += notebook_runs(&self->notebook->cells[i]);
    progress_show(&self->progress, self->count, total);
}

static int run_cells(struct runner *self, struct error *error)
{
    int result = GO_ON;
    while (result == GO_ON && (self->doubt || self->current < self->notebook->count)) {
        show_progress(self);
        result = self->doubt ? rewind_restart(self, error) : take_step(self, error);
    }
    show_progress(self);
    progress_hide(&self->progress);
    return result < 0 ? result : 0;
}

static void tell_of_held(struct runner *self)
{
    AUTO_BUFFER paths = {0};
    for (size_t i = 0; i < self->held.count; i++)
        buffer_printf(&paths, "%s%s", i ? ", " : "", self->held.items[i]);
    if (self->held.count)
        runner_say(self,
                   "changes to files were held back, such as to %s.\n"
                   "Review them with `redoubt changes diff` in %s.",
                   buffer_string(&paths), self->options->folder);
}

static bool has_failures(const struct runner *self)
{
    for (size_t i = 0; i < self->notebook->count; i++)
        if (self->traces[i].failed && self->traces[i].status == CELL_STATUS_DONE)
            return true;
    return false;
}

static int run_and_save(struct runner *self, struct error *error)
{
    progress_init(&self->progress, self->client.loop);
    int result = blocking_client_start(&self->client, error);
    /* An earlier output is worth more than a notebook in which nothing could run. */
    if (result < 0 && !self->client.signal)
        return result;
    if (result == 0)
        result = run_cells(self, error);
    if (result < 0)
        runner_say(self, "%s", error->text);
    if (self->repair && !self->options->output_file->path)
        runner_say(self, "without -o, the repairs are not saved");
    repair_conclude(self);
    tell_of_held(self);
    if (runner_save(self, error) < 0)
        return -EIO;
    if (self->client.signal)
        return EXIT_BY_SIGNAL + self->client.signal;
    return result < 0 || has_failures(self) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int runner_run(struct notebook *notebook, const struct run_options *options, struct error *error)
{
    AUTO_FREE struct trace *traces = alloc_zeroed(notebook->count * sizeof *traces);
    struct runner self = {
        .options = options,
        .notebook = notebook,
        .traces = traces,
        .client = {.policy = options->policy,
                   .flags = options->flags,
                   .folder = options->folder,
                   .on_published = execution_on_published,
                   .context = &self},
    };
    int result = blocking_client_open(&self.client, error) < 0 ? -EIO : run_and_save(&self, error);
    blocking_client_close(&self.client);
    widgets_free(&self.widgets);
    strlist_free(&self.held);
    buffer_free(&self.reply);
    free(self.doubt);
    return result;
}
