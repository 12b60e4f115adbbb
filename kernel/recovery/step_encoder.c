#include "kernel/recovery/step_encoder.h"

#include "kernel/recovery/loss_message.h"

static void add(struct buffer *out, enum effect_tag tag, const struct key *key, struct slice data)
{
    effect_append(out, (struct effect){tag, 0, slice_of(key->name), data});
}

void step_encoder_append_sources(const struct history *history, uint32_t since, struct buffer *out)
{
    for (uint32_t i = since; i < history->count; i++) {
        const struct event *event = &history->executions[i].event;
        AUTO_FREE char *count = alloc_format("%u", event->count);
        if ((event->flags & EVENT_IN_HISTORY) && !history->executions[i].origin)
            effect_append(out, (struct effect){EFFECT_SOURCE, 0, slice_of(count), event->code});
    }
}

/* Only the last value of each before `end`. */
static void append_state(struct step_encoder *self, uint32_t end, struct buffer *out)
{
    for (; self->told < end; self->told++) {
        const struct version *version = &self->history->versions[self->told];
        if (version->tag == EFFECT_STATE && (!version->next || version->next >= end))
            add(out, EFFECT_STATE, &self->history->keys[version->key], version->data);
    }
}

static void append_input(struct step_encoder *self, uint32_t number, uint32_t version,
                         struct buffer *out)
{
    const struct key *key = &self->history->keys[number];
    if (key->kind == KEY_MODULE || key->kind == KEY_STATE)
        return;
    bool alive = key->current == version && !key->waiting;
    add(out,
        !version                        ? EFFECT_ABSENT
        : self->made[number] == version ? EFFECT_FRESH
        : alive                         ? EFFECT_BORROWED
                                        : EFFECT_ABSENT,
        key, SLICE(""));
}

static void begin_step(struct step_encoder *self, const struct execution *execution,
                       struct buffer *out)
{
    if (!self->made)
        self->made = alloc_zeroed(self->history->key_count * sizeof *self->made);
    append_state(self, execution->versions.first, out);
}

void step_encoder_append_run(struct step_encoder *self, struct verifier *verifier,
                             const struct step *step, struct buffer *out)
{
    const struct history *history = self->history;
    const struct execution *execution = &history->executions[step->execution];
    begin_step(self, execution, out);
    struct slice rest = execution->event.effects;
    for (struct effect effect; effect_take(&rest, &effect);)
        if (effect.tag == EFFECT_INITIAL)
            effect_append(out, (struct effect){EFFECT_STATE, 0, effect.key, effect.data});
    /* If it does not get as far this time, no older value must stand in for what it bound. */
    FOR_RANGE (i, execution->versions)
        append_input(self, history->versions[i].key, 0, out);
    FOR_RANGE (i, execution->inputs)
        append_input(self, history->inputs[i].key, history->inputs[i].version, out);
    FOR_RANGE (i, execution->versions) {
        const struct version *version = &history->versions[i];
        if (step->skips && version->tag == EFFECT_BOUND)
            append_input(self, version->key, 0, out);
        if (version->tag != EFFECT_STATE)
            add(out, EFFECT_KEEP, &history->keys[version->key],
                verifier_needs_check(verifier, i) ? version->data : SLICE(""));
    }
    planner_note_step(history, &(struct step){.execution = step->execution, .run = true},
                      self->made);
}

void step_encoder_append_load(struct step_encoder *self, const struct step *step,
                              struct buffer *out)
{
    const struct history *history = self->history;
    const struct execution *execution = &history->executions[step->execution];
    begin_step(self, execution, out);
    FOR_RANGE (i, execution->members) {
        const struct member *member = &history->members[i];
        const struct version *version = &history->versions[member->version];
        if (member->is_anchor && (step->units & 1U << member->unit))
            append_input(self, version->key, member->version, out);
        if (planner_loads(history, step, member))
            add(out, EFFECT_KEEP, &history->keys[version->key], version->data);
    }
    for (unsigned unit = 0; unit < HISTORY_MAX_UNITS; unit++) {
        AUTO_FREE char *file = alloc_format("%u-%u", execution->serial, unit);
        if (step->units & 1U << unit)
            effect_append(out, (struct effect){EFFECT_LOAD, 0, slice_of(file), SLICE("")});
    }
    planner_note_step(history, &(struct step){.execution = step->execution, .units = step->units},
                      self->made);
}

void step_encoder_append_present(struct step_encoder *self, struct buffer *out)
{
    append_state(self, self->history->version_count, out);
}

void step_encoder_append_close(const struct history *history, const struct indexes *kept,
                               struct buffer *out)
{
    size_t next = 0;
    for (uint32_t i = 1; i < history->key_count; i++) {
        const struct key *key = &history->keys[i];
        bool is_kept = next < kept->count && kept->items[next] == i;
        next += is_kept;
        if (key->waiting)
            add(out, is_kept ? EFFECT_KEEP : EFFECT_WAITING, key,
                history->versions[key->current].data);
    }
}

void step_encoder_append_lost(const struct history *history, struct buffer *out)
{
    for (uint32_t i = 1; i < history->key_count; i++) {
        AUTO_BUFFER text = {0};
        if (!history->keys[i].lost)
            continue;
        loss_message_explain(history, &history->keys[i], &text);
        add(out, EFFECT_LOST, &history->keys[i], buffer_slice(&text));
    }
}

void step_encoder_append_retracted(const struct history *history, const struct indexes *keys,
                                   struct buffer *out)
{
    for (size_t i = 0; i < keys->count; i++)
        if (!history->keys[keys->items[i]].current &&
            history->keys[keys->items[i]].kind != KEY_STATE)
            add(out, EFFECT_ABSENT, &history->keys[keys->items[i]], SLICE(""));
}

void step_encoder_free(struct step_encoder *self)
{
    alloc_free_at(&self->made);
    self->told = 0;
}
