#include "kernel/planning/graft.h"

static bool is_common(const struct graft *self, uint32_t index)
{
    if (index >= self->ours->count || index >= self->theirs->count)
        return false;
    const struct execution *one = &self->ours->executions[index];
    const struct execution *other = &self->theirs->executions[index];
    return one->undone == other->undone && slice_is_same(one->bytes, other->bytes);
}

void graft_begin(struct graft *self, const struct history *ours, const struct history *theirs)
{
    *self = (struct graft){ours, theirs,
                           .place = alloc_zeroed((theirs->count + 1) * sizeof *self->place)};
    uint32_t common = 0;
    for (; is_common(self, common); common++)
        self->place[common] = common + 1;
    if (common < ours->epoch || common < theirs->epoch)
        common = 0;
    self->next = GREATER(common, theirs->epoch);
    self->first_lost = GREATER(common, ours->epoch);
    while (self->first_lost < ours->count && ours->executions[self->first_lost].undone)
        self->first_lost++;
}

/* Returns false for one that is about the shape of their history alone. */
static bool translate(const struct graft *self, struct effect *effect)
{
    if (effect->tag == EFFECT_FLAG && slice_equals(effect->key, "serial"))
        effect->number = self->ours->count;
    if (effect->tag == EFFECT_LOST && effect->number && effect->number <= self->theirs->count)
        effect->number =
            self->place[effect->number - 1] ? self->place[effect->number - 1] : self->ours->count;
    return effect->tag != EFFECT_ORIGIN && effect->tag != EFFECT_UNDONE &&
           effect->tag != EFFECT_SNAPSHOT && effect->tag != EFFECT_FINGERPRINT &&
           effect->tag != EFFECT_UNREPEATABLE;
}

const struct execution *graft_next(struct graft *self, struct event *event, struct buffer *effects)
{
    while (self->next < self->theirs->count) {
        const struct execution *its = &self->theirs->executions[self->next++];
        struct slice rest = its->event.effects;
        buffer_clear(effects);
        for (struct effect effect; !its->undone && effect_take(&rest, &effect);)
            if (translate(self, &effect))
                effect_append(effects, effect);
        if (its->undone || (its->event.kind == EVENT_NOTE && !buffer_size(effects)))
            continue;
        self->place[self->next - 1] = self->ours->count + 1;
        *event = its->event;
        event->effects = buffer_slice(effects);
        event->next_count = GREATER(self->ours->next_count, self->theirs->next_count);
        return its;
    }
    return NULL;
}

void graft_append_findings(const struct graft *self, const struct execution *its,
                           struct buffer *effects)
{
    uint32_t number = self->place[its - self->theirs->executions];
    FOR_RANGE (i, its->versions) {
        const struct version *version = &self->theirs->versions[i];
        struct slice name = slice_of(self->theirs->keys[version->key].name);
        if (!slice_equals(version->data, EFFECT_UNKNOWN) &&
            history_find_unhashed(self->ours, number - 1, name))
            effect_append(effects,
                          (struct effect){EFFECT_FINGERPRINT, number, name, version->data});
    }
    if (its->unrepeatable)
        effect_append(effects,
                      (struct effect){EFFECT_UNREPEATABLE, number, SLICE("execution"), SLICE("")});
}

void graft_free(struct graft *self)
{
    alloc_free_at(&self->place);
}
