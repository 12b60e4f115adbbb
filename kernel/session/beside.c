#include "kernel/session/beside.h"

void beside_add(struct beside *self, struct job *job)
{
    self->jobs[self->count++] = job;
}

struct job *beside_find(const struct beside *self, uint32_t id)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->jobs[i]->id == id)
            return self->jobs[i];
    return NULL;
}

struct job *beside_first(const struct beside *self, bool has_started)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->jobs[i]->has_started == has_started)
            return self->jobs[i];
    return NULL;
}

struct job *beside_remove(struct beside *self, struct job *job)
{
    size_t kept = 0;
    for (size_t i = 0; i < self->count; i++)
        if (self->jobs[i] != job)
            self->jobs[kept++] = self->jobs[i];
    self->count = kept;
    return job;
}
