#include "kernel/jupyter/shells.h"

#include "common/json/jsontext.h"

struct shell *shells_create(struct shells *self)
{
    if (self->count == SHELLS_MAX_SUBSHELLS)
        return NULL;
    struct shell *last = &self->main;
    while (last->next)
        last = last->next;
    last->next = alloc_zeroed(sizeof *last);
    wire_make_id(last->next->id);
    self->count++;
    return last->next;
}

struct shell *shells_find(struct shells *self, struct slice id)
{
    if (!id.size || slice_equals(id, "null"))
        return &self->main;
    struct shell *shell = jsontext_is_string(id) ? &self->main : NULL;
    while (shell && (shell->is_deleted || !slice_equals(jsontext_unquoted(id), shell->id)))
        shell = shell->next;
    return shell;
}

void shells_delete(struct shell *shell)
{
    shell->is_deleted = true;
    for (struct request *queued = shell->queue.first; queued; queued = queued->next)
        queued->aborted = true;
}

void shells_sweep(struct shells *self)
{
    for (struct shell **link = &self->main.next, *shell; (shell = *link);) {
        if (!shell->is_deleted || shell->running || shell->queue.first || shell->held.request) {
            link = &shell->next;
            continue;
        }
        *link = shell->next;
        free(shell);
        self->count--;
    }
}

json_t *shells_list(const struct shells *self)
{
    json_t *ids = json_array();
    for (const struct shell *shell = self->main.next; shell; shell = shell->next)
        if (!shell->is_deleted)
            json_array_append_new(ids, json_string(shell->id));
    return ids;
}

size_t shells_queued(const struct shells *self)
{
    size_t size = 0;
    for (const struct shell *shell = &self->main; shell; shell = shell->next)
        size += shell->queue.size;
    return size;
}

struct shell *shells_choose(struct shells *self)
{
    struct shell *best = NULL;
    bool was_main = self->was_main;
    for (struct shell *shell = &self->main; shell; shell = shell->next) {
        if (!shell->queue.first || shell->held.request)
            continue;
        if (!best || (best == &self->main && was_main) ||
            shell->queue.first->arrival < best->queue.first->arrival)
            best = shell;
    }
    if (best)
        self->was_main = !*best->id;
    return best;
}

void shells_free(struct shells *self)
{
    for (struct shell *shell; (shell = self->main.next); free(shell))
        self->main.next = shell->next;
}
