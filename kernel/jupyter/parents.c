#include "kernel/jupyter/parents.h"

uint32_t parents_add(struct parents *self, struct slice header)
{
    self->newest = self->newest % (UINT32_MAX - 2) + 1;
    struct parent *parent = &self->ring[self->newest % PARENTS_KEPT];
    free(parent->header);
    *parent = (struct parent){self->newest, slice_copy(header)};
    return parent->id;
}

bool parents_find(const struct parents *self, uint32_t id, struct slice *header)
{
    const struct parent *parent = &self->ring[id % PARENTS_KEPT];
    if (!id || parent->id != id)
        return false;
    *header = slice_of(parent->header);
    return true;
}

void parents_free(struct parents *self)
{
    for (size_t i = 0; i < PARENTS_KEPT; i++)
        free(self->ring[i].header);
}
