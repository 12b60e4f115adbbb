#include "kernel/recovery/snapshot_forks.h"

void snapshot_forks_add(struct snapshot_forks *self, const struct history *history, uint32_t note,
                        struct fork fork)
{
    struct snapshot_fork *added = &self->items[self->count++];
    *added = (struct snapshot_fork){fork, .note = note};
    for (uint32_t i = 1; i < history->key_count; i++) {
        if (history->keys[i].waiting)
            indexes_add(&added->waiting, i);
        if (history->keys[i].is_half_made)
            indexes_add(&added->half_made, i);
    }
}

static struct snapshot_fork take_out(struct snapshot_forks *self, size_t index)
{
    struct snapshot_fork taken = self->items[index];
    memmove(&self->items[index], &self->items[index + 1], (--self->count - index) * sizeof taken);
    return taken;
}

void snapshot_forks_remove(struct snapshot_forks *self, size_t index)
{
    struct snapshot_fork removed = take_out(self, index);
    indexes_free(&removed.waiting);
    indexes_free(&removed.half_made);
}

size_t snapshot_forks_find_note(const struct snapshot_forks *self, uint32_t note)
{
    size_t index = 0;
    while (index < self->count && self->items[index].note != note)
        index++;
    return index;
}

size_t snapshot_forks_find_pid(const struct snapshot_forks *self, uint32_t pid)
{
    size_t index = 0;
    while (index < self->count && self->items[index].fork.pid != pid)
        index++;
    return index;
}

struct fork snapshot_forks_use(struct snapshot_forks *self, size_t index, struct history *history)
{
    struct snapshot_fork used = take_out(self, index);
    self->items[self->count++] = used;
    for (uint32_t i = 1; i < history->key_count; i++)
        history->keys[i].waiting = history->keys[i].is_half_made = false;
    for (size_t i = 0; i < used.waiting.count; i++)
        history->keys[used.waiting.items[i]].waiting = true;
    for (size_t i = 0; i < used.half_made.count; i++)
        history->keys[used.half_made.items[i]].is_half_made = true;
    return used.fork;
}
