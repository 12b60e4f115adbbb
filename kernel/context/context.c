#include "kernel/context/context.h"

#include "common/json/jsontext.h"
#include "common/json/jsontree.h"
#include "kernel/context/entries.h"
#include "kernel/history/annotations.h"
#include "kernel/planning/planner.h"

/* For the headings and the count of what is left out, in either form. */
#define FRAME_SIZE 130
#define LEAST_TEXT_SIZE 60
#define MOST_TEXT_SIZE 600
/* The search ends when this many in a row have not fitted. */
#define MAX_MISFITS 20
/* Of each kind that comes first, so that none crowds out the rest. */
#define MAX_FAVOURED 8

enum section { SECTION_RUNNING, SECTION_ERROR, SECTION_NAMES, SECTION_EXECUTIONS, SECTION_COUNT };
enum form { FORM_TEXT, FORM_JSON, FORM_COUNT };

static const struct {
    const char *heading, *member;
} SECTIONS[] = {
    {"Running now: ", "running"},
    {"Last error: ", "error"},
    {"Names:\n", "names"},
    {"Executions, in the order in which they ran:\n", "executions"},
};

struct choice {
    enum section section;
    uint32_t place; /* within that */
    struct entry entry;
    bool fits[FORM_COUNT];
};

struct chooser {
    const struct history *history;
    struct entry_maker maker;
    size_t text_size;
    size_t room[FORM_COUNT];
    bool *has_key, *has_execution;
    struct choice *choices;
    size_t count, misfits;
};

int context_check_options(const struct context_options *self, struct error *error)
{
    if (self->budget < CONTEXT_LEAST_BUDGET || self->budget > CONTEXT_MOST_BUDGET)
        return error_set(error, "the budget is not a number of characters from %d to %d",
                         CONTEXT_LEAST_BUDGET, CONTEXT_MOST_BUDGET);
    return 0;
}

/* Choosing */

static void offer(struct chooser *self, enum section section, uint32_t place, struct entry entry)
{
    struct choice choice = {section, place, entry, {false}};
    const size_t sizes[] = {buffer_size(&entry.line) + 1,
                            json_dumpb(entry.object, NULL, 0, JSON_COMPACT) + 1};
    self->misfits++;
    for (size_t form = 0; form < FORM_COUNT; form++) {
        choice.fits[form] = sizes[form] <= self->room[form];
        self->room[form] -= choice.fits[form] ? sizes[form] : 0;
        self->misfits = choice.fits[form] ? 0 : self->misfits;
    }
    self->choices = alloc_grow(self->choices, self->count, sizeof choice);
    self->choices[self->count++] = choice;
}

static bool is_name(const struct key *key)
{
    return key->kind == KEY_NAME && key->current;
}

static void offer_name(struct chooser *self, uint32_t key)
{
    if (!is_name(&self->history->keys[key]) || self->has_key[key] || self->misfits > MAX_MISFITS)
        return;
    self->has_key[key] = true;
    offer(self, SECTION_NAMES, self->history->keys[key].current,
          entry_of_name(&self->maker, key, 2 * self->text_size));
}

static bool is_listed(const struct history *history, uint32_t index)
{
    return index >= history->epoch && history_is_numbered(&history->executions[index]);
}

static void offer_execution(struct chooser *self, uint32_t index, size_t size)
{
    if (!is_listed(self->history, index) || self->has_execution[index] ||
        self->misfits > MAX_MISFITS)
        return;
    self->has_execution[index] = true;
    offer(self, SECTION_EXECUTIONS, index, entry_of_execution(&self->maker, index, size));
}

/* An execution, the names that it read and wrote, and the latest of those that they come from. */
static void offer_around(struct chooser *self, uint32_t index, const struct indexes *read,
                         const struct indexes *upstream)
{
    const struct history *history = self->history;
    size_t names = 0;
    offer_execution(self, index, 3 * self->text_size);
    for (size_t i = 0; i < read->count && i < MAX_FAVOURED; i++)
        offer_name(self, history->versions[read->items[i]].key);
    FOR_RANGE (i, history->executions[index].versions)
        if (is_name(&history->keys[history->versions[i].key]) && names++ < MAX_FAVOURED)
            offer_name(self, history->versions[i].key);
    for (size_t i = upstream->count; i-- > 0 && upstream->count - i <= MAX_FAVOURED;)
        offer_execution(self, upstream->items[i], self->text_size);
}

static void offer_cell(struct chooser *self, struct slice id)
{
    const struct history *history = self->history;
    uint32_t last = history->cells[history_find_cell(history, id)].last;
    AUTO_INDEXES read = {0};
    AUTO_INDEXES upstream = {0};
    if (!last)
        return;
    history_list_read(history, &history->executions[last - 1], &read);
    planner_trace(history, &read, &upstream);
    offer_around(self, last - 1, &read, &upstream);
}

/* It is over once its cell has been run again. */
static bool has_error(const struct context_sources *sources)
{
    uint32_t number = sources->last_error->execution;
    return number && history_latest_of_cell(sources->history, number - 1) < number;
}

static void offer_error_and_cell(struct chooser *self, struct slice id)
{
    const struct history *history = self->history;
    const struct last_error *last_error = self->maker.sources->last_error;
    AUTO_INDEXES upstream = {0};
    bool failed = has_error(self->maker.sources);
    if (failed) {
        uint32_t failed_writer =
            history->keys[history->executions[last_error->execution - 1].lacked].failed_writer;
        if (failed_writer && failed_writer < last_error->execution)
            indexes_add(&upstream, failed_writer - 1);
        planner_trace(history, &last_error->read, &upstream);
        offer(self, SECTION_ERROR, 0, entry_of_error(&self->maker, &upstream, 2 * self->text_size));
    }
    offer_cell(self, id);
    if (failed)
        offer_around(self, last_error->execution - 1, &last_error->read, &upstream);
}

/* The names that the notebook's text would mislead about, newest first, each with its cause. */
static void offer_surprises(struct chooser *self,
                            bool (*surprises)(const struct chooser *, uint32_t version))
{
    const struct history *history = self->history;
    size_t count = 0;
    for (uint32_t i = history->version_count; i-- > 1 && count < MAX_FAVOURED / 2;) {
        const struct version *version = &history->versions[i];
        const struct key *key = &history->keys[version->key];
        if (key->current != i || !is_name(key) || !surprises(self, i))
            continue;
        count++;
        offer_name(self, version->key);
        offer_execution(self, version->execution, self->text_size);
    }
}

static bool is_orphan(const struct chooser *self, uint32_t version)
{
    uint32_t binder = entry_find_binder(self->history, self->history->versions[version].key);
    return self->maker.annotations[binder] & (MARK_BIT(MARK_DELETED) | MARK_BIT(MARK_EDITED));
}

static bool is_stale(const struct chooser *self, uint32_t version)
{
    return self->history->versions[version].stale;
}

static bool is_from_odd_run(const struct chooser *self, uint32_t version)
{
    return self->maker.annotations[self->history->versions[version].execution] &
           ~MARK_BIT(MARK_STALE);
}

static bool is_mutated(const struct chooser *self, uint32_t version)
{
    return self->history->versions[version].tag == EFFECT_MUTATED;
}

/* Two names for each execution, the newest first. */
static void offer_rest(struct chooser *self)
{
    const struct history *history = self->history;
    uint32_t version = history->version_count - 1;
    for (uint32_t index = history->count; (version || index) && self->misfits <= MAX_MISFITS;) {
        for (size_t end = self->count + 2; version && self->count < end; version--)
            if (history->keys[history->versions[version].key].current == version)
                offer_name(self, history->versions[version].key);
        for (size_t end = self->count + 1; index && self->count < end;)
            offer_execution(self, --index, self->text_size);
    }
}

/* Writing */

static int by_place(const void *left, const void *right)
{
    const struct choice *a = left;
    const struct choice *b = right;
    return a->section != b->section ? (int)a->section - (int)b->section
                                    : (a->place > b->place) - (a->place < b->place);
}

static void count_omitted(const struct chooser *self, enum form form, size_t *omitted)
{
    for (uint32_t i = 1; i < self->history->key_count; i++)
        omitted[SECTION_NAMES] += is_name(&self->history->keys[i]);
    for (uint32_t i = 0; i < self->history->count; i++)
        omitted[SECTION_EXECUTIONS] += is_listed(self->history, i);
    for (size_t i = 0; i < self->count; i++)
        omitted[self->choices[i].section] -= self->choices[i].fits[form];
}

static void write_text(const struct chooser *self, struct buffer *out)
{
    size_t omitted[SECTION_COUNT] = {0};
    enum section section = SECTION_COUNT;
    count_omitted(self, FORM_TEXT, omitted);
    for (const struct choice *choice = self->choices; choice < self->choices + self->count;
         choice++) {
        if (!choice->fits[FORM_TEXT])
            continue;
        buffer_printf(out, "%s%.*s\n",
                      choice->section == section ? "" : SECTIONS[choice->section].heading,
                      SLICE_ARGS(buffer_slice(&choice->entry.line)));
        section = choice->section;
    }
    if (omitted[SECTION_NAMES] || omitted[SECTION_EXECUTIONS])
        buffer_printf(out, "Left out: %zu name%s, %zu execution%s.\n", omitted[SECTION_NAMES],
                      omitted[SECTION_NAMES] == 1 ? "" : "s", omitted[SECTION_EXECUTIONS],
                      omitted[SECTION_EXECUTIONS] == 1 ? "" : "s");
    else if (!self->count)
        buffer_printf(out, "No cell has run yet.\n");
}

static void write_json(const struct chooser *self, struct buffer *out)
{
    size_t omitted[SECTION_COUNT] = {0};
    count_omitted(self, FORM_JSON, omitted);
    json_auto_t *all =
        json_pack("{s:n, s:n, s:[], s:[], s:{s:I, s:I}}", "running", "error", "names", "executions",
                  "omitted", "names", (json_int_t)omitted[SECTION_NAMES], "executions",
                  (json_int_t)omitted[SECTION_EXECUTIONS]);
    for (const struct choice *choice = self->choices; choice < self->choices + self->count;
         choice++) {
        const char *member = SECTIONS[choice->section].member;
        if (choice->fits[FORM_JSON] && choice->section >= SECTION_NAMES)
            json_array_append(json_object_get(all, member), choice->entry.object);
        else if (choice->fits[FORM_JSON])
            json_object_set(all, member, choice->entry.object);
    }
    jsontree_append(out, all, 0);
}

static struct slice *index_values(const struct context_sources *sources)
{
    struct slice *values = alloc_zeroed(sources->history->key_count * sizeof *values);
    struct slice rest = jsontext_inside(sources->values);
    for (struct slice name, value; jsontext_take_member(&rest, &name, &value);)
        values[history_find_key(sources->history, jsontext_unquoted(name))] = value;
    return values;
}

void context_append(const struct context_sources *sources, const struct context_options *options,
                    struct buffer *text, struct buffer *json)
{
    const struct history *history = sources->history;
    AUTO_FREE uint8_t *annotations = annotations_find(history);
    AUTO_FREE struct slice *values = index_values(sources);
    AUTO_FREE bool *has_key = alloc_zeroed(history->key_count);
    AUTO_FREE bool *has_execution = alloc_zeroed(history->count);
    struct chooser self = {
        .history = history,
        .maker = {sources, annotations, values},
        .text_size = LESSER(GREATER(options->budget / 25, LEAST_TEXT_SIZE), MOST_TEXT_SIZE),
        .room = {options->budget - FRAME_SIZE, options->budget - FRAME_SIZE},
        .has_key = has_key,
        .has_execution = has_execution,
    };
    if (sources->running)
        offer(&self, SECTION_RUNNING, 0, entry_of_running(sources->running, self.text_size));
    offer_error_and_cell(&self, options->cell);
    offer_surprises(&self, is_orphan);
    offer_surprises(&self, is_stale);
    offer_surprises(&self, is_from_odd_run);
    offer_surprises(&self, is_mutated);
    offer_rest(&self);
    if (self.count)
        qsort(self.choices, self.count, sizeof *self.choices, by_place);
    write_text(&self, text);
    write_json(&self, json);
    for (size_t i = 0; i < self.count; i++)
        entry_free(&self.choices[i].entry);
    free(self.choices);
}
