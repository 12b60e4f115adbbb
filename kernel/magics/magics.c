#include "kernel/magics/magics.h"

#include "common/json/jsontext.h"
#include "kernel/history/graph_svg.h"
#include "kernel/history/previous_session.h"
#include "kernel/history/staleness.h"
#include "kernel/magics/restore_command.h"
#include "kernel/output/summary.h"
#include "kernel/planning/refresh.h"
#include "kernel/planning/undo_plan.h"
#include "kernel/recovery/loss_message.h"

#define MAX_LINES 200

struct query {
    const struct history *history;
    struct slice words; /* after the first */
    struct call_result *result;
    struct buffer *out; /* its text */
    struct recovery *recovery;
    const struct context_sources *sources;
};

static bool is_waiting(const struct key *key)
{
    return key->waiting;
}

static bool is_lost(const struct key *key)
{
    return key->lost;
}

static bool is_alive(const struct key *key)
{
    return key->current && !key->waiting;
}

static void append_names_that(const struct query *self, const char *label,
                              bool (*test)(const struct key *))
{
    AUTO_STRLIST names = {0};
    for (uint32_t i = 1; i < self->history->key_count; i++)
        if (self->history->keys[i].kind == KEY_NAME && test(&self->history->keys[i]))
            strlist_add(&names, self->history->keys[i].name);
    buffer_printf(self->out, "%s: %s", label, names.count ? "" : "none");
    summary_append_names(&names, self->out);
    buffer_printf(self->out, "\n");
}

static void stale(const struct query *self)
{
    AUTO_STRLIST names = {0};
    AUTO_INDEXES cells = {0};
    AUTO_INDEXES blocked = {0};
    staleness_list_names(self->history, &names);
    refresh_plan(self->history, &cells, &blocked);
    buffer_printf(self->out, "Stale: %s", names.count ? "" : "none");
    summary_append_names(&names, self->out);
    if (cells.count) {
        buffer_printf(self->out, ". `%%redoubt refresh` re-runs ");
        summary_append_counts(self->history, &cells, self->out);
    }
    if (blocked.count) {
        buffer_printf(self->out, ". Out of date until you run the cells in order: ");
        summary_append_counts(self->history, &blocked, self->out);
    } else if (names.count && !cells.count) {
        buffer_printf(self->out, ". Their cells have been deleted, or no longer bind them");
    }
    buffer_printf(self->out, "\n");
}

static void status(const struct query *self)
{
    const struct journal *journal = self->recovery->journal;
    buffer_printf(self->out, "Executions: %u\n", self->history->next_count - 1);
    append_names_that(self, "Names", is_alive);
    append_names_that(self, "Waiting to be restored", is_waiting);
    append_names_that(self, "Lost", is_lost);
    if (self->history->has_offers)
        append_names_that(self, "From before the restart, for `%redoubt restore`",
                          previous_session_offers);
    stale(self);
    buffer_printf(self->out, "Checkpoints: ");
    checkpoints_describe(self->recovery->checkpoints, self->out);
    buffer_printf(self->out, "\nJournal: %s\n",
                  journal->behind ? "cannot be written" : units_size((uint64_t)journal->size).text);
}

static void append_keys(const struct query *self, const char *label, struct indexes *keys)
{
    AUTO_STRLIST names = {0};
    indexes_sort(keys);
    history_list_names(self->history, keys, &names);
    buffer_printf(self->out, "%s", names.count ? label : "");
    summary_append_names(&names, self->out);
}

static void append_line(const struct query *self, uint32_t index)
{
    const struct history *history = self->history;
    const struct execution *execution = &history->executions[index];
    const char *state = graph_svg_status(history, index);
    AUTO_INDEXES reads = {0};
    AUTO_INDEXES writes = {0};
    FOR_RANGE (i, execution->inputs)
        indexes_add(&reads, history->inputs[i].version ? history->inputs[i].key : 0);
    FOR_RANGE (i, execution->versions)
        indexes_add(&writes, history->versions[i].key);
    if (execution->event.kind == EVENT_CALLBACK) {
        buffer_printf(self->out, "a widget's callback");
    } else {
        buffer_printf(self->out, "[%u] ", execution->event.count);
        graph_svg_append_title(execution, self->out);
    }
    buffer_printf(self->out, "  (%s%s%s%s%s", state, *state ? "; " : "",
                  execution->event.kind == EVENT_RERUN ? "re-run; " : "",
                  index < history->epoch ? "before the restart; " : "",
                  units_time(execution->event.duration).text);
    append_keys(self, "; reads ", &reads);
    append_keys(self, "; writes ", &writes);
    buffer_printf(self->out, "%s%s)\n", execution->touched_outside ? "; files or network" : "",
                  execution->members.end > execution->members.first ? "; saved" : "");
}

static void append_lines(const struct query *self, const struct indexes *executions)
{
    size_t first = executions->count - LESSER(executions->count, MAX_LINES);
    if (first)
        buffer_printf(self->out, "(%zu earlier ones are left out)\n", first);
    for (size_t i = first; i < executions->count; i++)
        if (self->history->executions[executions->items[i]].event.kind < EVENT_NOTE)
            append_line(self, executions->items[i]);
}

static void history(const struct query *self)
{
    AUTO_INDEXES executions = {0};
    for (uint32_t i = self->history->epoch; i < self->history->count; i++) {
        if (history_is_numbered(&self->history->executions[i]))
            indexes_add(&executions, i);
    }
    buffer_printf(self->out, "%s", executions.count ? "" : "No executions yet.\n");
    append_lines(self, &executions);
}

static void offer(const struct query *self)
{
    const struct history *all = self->history;
    const struct key *key = &all->keys[history_find_key(all, self->words)];
    uint32_t version = key->offered;
    if (!previous_session_offers(key))
        return;
    while (all->versions[version].tag != EFFECT_BOUND && all->versions[version].previous)
        version = all->versions[version].previous;
    buffer_printf(self->out, "[redoubt] Execution %u bound ",
                  all->executions[all->versions[version].execution].event.count);
    buffer_append_masked(self->out, self->words);
    buffer_printf(self->out, " before the restart. `%%redoubt restore` brings it back.\n");
}

static void why(const struct query *self)
{
    uint32_t number = history_find_key(self->history, self->words);
    const struct key *key = &self->history->keys[number];
    AUTO_INDEXES executions = {0};
    if (!self->words.size || memchr(self->words.data, ' ', self->words.size)) {
        buffer_printf(call_result_fail(self->result), "`%%redoubt why` takes one name");
        return;
    }
    if (key->lost) {
        loss_message_explain(self->history, key, self->out);
        buffer_printf(self->out, "\n");
        return;
    }
    buffer_append_masked(self->out, self->words);
    if (!key->current) {
        buffer_printf(self->out, " does not exist. ");
        summary_suggestion(self->history, number, self->out);
        buffer_printf(self->out, "\n");
        offer(self);
        return;
    }
    buffer_printf(self->out, "%s%s comes from:\n", key->waiting ? " waits to be restored, and" : "",
                  self->history->versions[key->current].stale ? " is stale, and" : "");
    planner_trace(self->history, &(struct indexes){&(uint32_t){key->current}, 1}, &executions);
    append_lines(self, &executions);
}

static void snapshots(const struct query *self)
{
    snapshots_list(self->recovery->checkpoints, self->out);
}

static void graph(const struct query *self)
{
    graph_svg_draw(self->history, self->out);
    self->result->kind = RESULT_SVG;
}

static void append_restored(const struct query *self, struct slice names)
{
    if (!names.size)
        append_names_that(self, "Names", is_alive);
    slice_skip(&names, "--rerun ");
    for (struct slice name; slice_take_until(&names, ' ', &name) && name.size;) {
        AUTO_FREE char *module = alloc_format(EFFECT_MODULE_PREFIX "%.*s", SLICE_ARGS(name));
        const struct key *key = &self->history->keys[history_find_key(self->history, name)];
        if (key->current || key->lost || history_find_key(self->history, slice_of(module)))
            continue;
        buffer_printf(call_result_fail(self->result),
                      "there is nothing to restore under the name ");
        buffer_append_masked(self->out, name);
        return;
    }
}

static void context(const struct query *self)
{
    struct context_options options = {CONTEXT_DEFAULT_BUDGET, SLICE("")};
    bool as_json = false;
    struct error error;
    int result = 0;
    for (struct slice rest = self->words, word, value; slice_take_until(&rest, ' ', &word);) {
        if (slice_equals(word, "--json"))
            as_json = true;
        else if (slice_equals(word, "--budget") && slice_take_until(&rest, ' ', &value))
            options.budget = jsontext_count(value, 0);
        else if (!slice_equals(word, "--cell") || !slice_take_until(&rest, ' ', &options.cell))
            result =
                error_set(&error, "`%%redoubt context` takes --json, --budget CHARS and --cell ID");
    }
    if (result < 0 || context_check_options(&options, &error) < 0) {
        buffer_printf(call_result_fail(self->result), "%s", error.text);
        return;
    }
    AUTO_BUFFER other = {0};
    context_append(self->sources, &options, as_json ? &other : self->out,
                   as_json ? self->out : &other);
    buffer_printf(self->out, "%s", as_json ? "\n" : "");
}

void magics_answer(struct recovery *recovery, const struct context_sources *sources,
                   struct slice words, struct call_result *result)
{
    static const struct {
        const char *verb;
        void (*answer)(const struct query *self);
    } verbs[] = {{"status", status}, {"history", history},    {"why", why},
                 {"graph", graph},   {"stale", stale},        {"context", context},
                 {"offer", offer},   {"snapshots", snapshots}};
    struct slice verb = {0};
    slice_take_until(&words, ' ', &verb);
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (slice_equals(verb, verbs[i].verb)) {
            verbs[i].answer(
                &(struct query){sources->history, words, result, &result->text, recovery, sources});
            return;
        }
    }
    buffer_printf(call_result_fail(result),
                  "%%redoubt takes status, history, why NAME, graph, stale, refresh, restore "
                  "[--rerun] [NAME...], undo [N], redo, snapshot [NAME], snapshots, rollback NAME, "
                  "changes or context");
}

bool magics_obey(struct undo *undo, struct prerequisites *prerequisites, struct hold *hold,
                 struct slice words, struct call_result *result)
{
    struct slice verb = {0};
    slice_take_until(&words, ' ', &verb);
    if (slice_equals(verb, "undo") && !words.size && undo_plan_lacks_fingerprints(undo->history) &&
        checkpoints_are_busy(undo->recovery->checkpoints))
        return false;
    buffer_clear(&result->text);
    result->kind = RESULT_TEXT;
    if (slice_equals(verb, "snapshot"))
        return snapshots_take(undo, hold, words, result);
    if (slice_equals(verb, "rollback"))
        snapshots_roll_back(undo, words, result);
    else if (slice_equals(verb, "restore"))
        restore_command_run(undo->recovery, words);
    else if (slice_equals(verb, "undo"))
        undo_command(undo, words, result);
    else if (slice_equals(verb, "redo"))
        undo_redo(undo, result);
    else if (slice_equals(verb, "refresh"))
        prerequisites_refresh(prerequisites);
    return true;
}

void magics_conclude(const struct undo *undo, struct slice words, struct call_result *result)
{
    struct slice verb = {0};
    slice_take_until(&words, ' ', &verb);
    struct query query = {undo->history, words, result, &result->text, NULL, NULL};
    if (slice_equals(verb, "rollback"))
        snapshots_conclude_rollback(undo, result);
    if (!slice_is_among(verb, "restore refresh"))
        return;
    buffer_clear(&result->text);
    result->kind = RESULT_TEXT;
    if (slice_equals(verb, "restore"))
        append_restored(&query, words);
    else
        stale(&query);
}
