#include "kernel/context/entries.h"

#include "common/json/jsontext.h"
#include "kernel/context/masking.h"
#include "kernel/history/annotations.h"
#include "kernel/output/summary.h"

#define MAX_CHANGERS 5
#define MAX_LISTED 12
#define MAX_ID_SIZE 64
#define MAX_CODE_SIZE (1 * MIB)

static json_t *masked(struct slice text, size_t size)
{
    AUTO_BUFFER shown = {0};
    masking_append(&shown, text, size);
    return json_string(buffer_string(&shown));
}

static json_t *masked_string(struct slice json, size_t size)
{
    AUTO_BUFFER text = {0};
    if (json.size > MAX_CODE_SIZE)
        return json_string("...");
    jsontext_append_decoded(&text, json);
    return masked(buffer_slice(&text), size);
}

/* A later line is indented, so that no text of the user's can pass for an entry. */
static void append_member(struct entry *self, const char *before, const char *member)
{
    const char *text = json_string_value(json_object_get(self->object, member));
    struct slice rest = slice_of(text ? text : "");
    for (struct slice line; slice_take_line(&rest, &line); before = "\n    ")
        if (line.size)
            buffer_printf(&self->line, "%s%.*s", before, SLICE_ARGS(line));
}

static json_t *id_of(const struct event *event)
{
    AUTO_FREE char *quoted = alloc_format("\"%.*s\"", SLICE_ARGS(event->cell));
    AUTO_BUFFER shown = {0};
    AUTO_BUFFER id = jsontext_decode(slice_of(quoted));
    buffer_append_masked(&shown, slice_head(buffer_slice(&id), MAX_ID_SIZE));
    json_t *string = event->cell.size ? json_string(buffer_string(&shown)) : NULL;
    return string ? string : json_null();
}

/* Names */

/* Also adds the latest executions since then that have made a version with that tag. */
static uint32_t find_binding(const struct history *history, uint32_t key, enum effect_tag tag,
                             struct indexes *changers)
{
    const struct version *version = &history->versions[history->keys[key].current];
    for (; version->tag != EFFECT_BOUND && version->previous;
         version = &history->versions[version->previous])
        if (changers && version->tag == tag && changers->count < MAX_CHANGERS &&
            history_is_numbered(&history->executions[version->execution]))
            indexes_add(changers, version->execution);
    return version->execution;
}

uint32_t entry_find_binder(const struct history *history, uint32_t key)
{
    return find_binding(history, key, EFFECT_BOUND, NULL);
}

/* With its name, which may be what gives a secret away. */
static json_t *value_of(const char *name, struct slice json, size_t size)
{
    AUTO_BUFFER text = {0};
    AUTO_BUFFER shown = {0};
    buffer_printf(&text, "%s=", name);
    jsontext_append_decoded(&text, json);
    masking_append(&shown, buffer_slice(&text), size + strlen(name));
    const char *sign = strchr(buffer_string(&shown), '=');
    return json_string(sign ? sign + 1 : "");
}

static void add_changers(struct entry *self, const struct history *history, uint32_t key,
                         enum effect_tag tag)
{
    AUTO_INDEXES changers = {0};
    bool sure = tag == EFFECT_MUTATED;
    find_binding(history, key, tag, &changers);
    if (!changers.count)
        return;
    json_object_set_new(self->object, sure ? "changed_by" : "maybe_changed_by",
                        summary_list_counts(history, &changers));
    buffer_printf(&self->line, "; %smutated by ", sure ? "" : "perhaps ");
    summary_append_counts(history, &changers, &self->line);
}

struct entry entry_of_name(const struct entry_maker *maker, uint32_t key, size_t size)
{
    const struct history *history = maker->sources->history;
    const struct key *named = &history->keys[key];
    const struct version *version = &history->versions[named->current];
    uint32_t binder = entry_find_binder(history, key);
    struct slice pair = jsontext_inside(maker->values[key]);
    struct slice type;
    struct slice value;
    bool known = !named->waiting && version->execution < maker->sources->values_before &&
                 jsontext_take_item(&pair, &type) && jsontext_take_item(&pair, &value);
    bool numbered = history_is_numbered(&history->executions[binder]);
    bool deleted = maker->annotations[binder] & MARK_BIT(MARK_DELETED);
    bool edited = maker->annotations[binder] & MARK_BIT(MARK_EDITED);
    struct entry self = {
        .object =
            json_pack("{s:s, s:o?, s:o?, s:o?, s:o*, s:o*, s:o*, s:o*}", "name", named->name,
                      "type", known ? masked_string(type, MAX_ID_SIZE) : NULL, "value",
                      known ? value_of(named->name, value, size) : NULL, "execution",
                      numbered ? json_integer(history->executions[binder].event.count) : NULL,

                      "stale", version->stale ? json_true() : NULL, "waiting",
                      named->waiting ? json_true() : NULL, "cell_deleted",
                      deleted ? json_true() : NULL, "cell_edited", edited ? json_true() : NULL)};
    buffer_append_masked(&self.line, slice_of(named->name));
    append_member(&self, ": ", "type");
    append_member(&self, " = ", "value");
    if (numbered)
        buffer_printf(&self.line, "  # from [%u]", history->executions[binder].event.count);
    else
        buffer_printf(&self.line, "  # from code outside the cells");
    buffer_printf(&self.line, "%s",
                  deleted  ? ", whose cell was deleted"
                  : edited ? ", whose cell was edited since"
                           : "");
    add_changers(&self, history, key, EFFECT_MUTATED);
    add_changers(&self, history, key, EFFECT_ASSUMED);
    buffer_printf(&self.line, "%s%s", version->stale ? "; stale" : "",
                  named->waiting ? "; waiting to be restored" : "");
    return self;
}

/* Executions */

static void add_name(json_t *names, const struct key *key)
{
    if (key->kind == KEY_NAME && json_array_size(names) < MAX_LISTED)
        json_array_append_new(names, json_string(key->name));
}

static json_t *list_writes(const struct history *history, const struct execution *execution)
{
    json_t *names = json_array();
    FOR_RANGE (i, execution->versions)
        add_name(names, &history->keys[history->versions[i].key]);
    return names;
}

static struct entry entry_of_event(const struct event *event, size_t size)
{
    struct entry self = {.object = json_pack("{s:I, s:o, s:o}", "execution",
                                             (json_int_t)event->count, "cell_id", id_of(event),
                                             "source", masked_string(event->code, size))};
    buffer_printf(&self.line, "[%u]", event->count);
    append_member(&self, " cell ", "cell_id");
    return self;
}

struct entry entry_of_execution(const struct entry_maker *maker, uint32_t index, size_t size)
{
    const struct history *history = maker->sources->history;
    struct entry self = entry_of_event(&history->executions[index].event, size);
    json_t *annotations = json_array();
    for (unsigned mark = 0; mark < MARK_COUNT; mark++) {
        if (!(maker->annotations[index] & MARK_BIT(mark)))
            continue;
        buffer_printf(&self.line, "%s%s", json_array_size(annotations) ? ", " : " (",
                      MARK_NAMES[mark]);
        json_array_append_new(annotations, json_string(MARK_NAMES[mark]));
    }
    buffer_printf(&self.line, "%s", json_array_size(annotations) ? ")" : "");
    append_member(&self, ": ", "source");
    json_object_set_new(self.object, "marks", annotations);
    json_object_set_new(self.object, "writes", list_writes(history, &history->executions[index]));
    return self;
}

struct entry entry_of_running(const struct event *event, size_t size)
{
    struct entry self = entry_of_event(event, size);
    append_member(&self, ": ", "source");
    return self;
}

struct entry entry_of_error(const struct entry_maker *maker, const struct indexes *upstream,
                            size_t size)
{
    const struct history *history = maker->sources->history;
    const struct last_error *last_error = maker->sources->last_error;
    uint32_t count = history->executions[last_error->execution - 1].event.count;
    struct entry self = {.object =
                             json_pack("{s:I, s:o, s:o, s:o}", "execution", (json_int_t)count,
                                       "name", masked(buffer_slice(&last_error->name), MAX_ID_SIZE),
                                       "text", masked(buffer_slice(&last_error->text), size),
                                       "upstream", summary_list_counts(history, upstream))};
    buffer_printf(&self.line, "[%u]", count);
    append_member(&self, " ", "name");
    append_member(&self, ": ", "text");
    if (upstream->count) {
        buffer_printf(&self.line, "\n    Upstream of it: ");
        summary_append_counts(history, upstream, &self.line);
    }
    return self;
}

void entry_free(struct entry *entry)
{
    buffer_free(&entry->line);
    json_decref(entry->object);
}
