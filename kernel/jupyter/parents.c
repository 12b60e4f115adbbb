#include "kernel/jupyter/parents.h"

#include <stdlib.h>

uint32_t parents_add(struct parents *parents, struct slice header)
{
    parents->newest = parents->newest % (UINT32_MAX - 2) + 1;
    struct parent *parent = &parents->ring[parents->newest % PARENTS_KEPT];
    free(parent->header);
    *parent = (struct parent){parents->newest, slice_copy(header)};
    return parent->id;
}

bool parents_find(const struct parents *parents, uint32_t id, struct slice *header)
{
    const struct parent *parent = &parents->ring[id % PARENTS_KEPT];
    if (!id || parent->id != id)
        return false;
    *header = slice_of(parent->header);
    return true;
}

void parents_free(struct parents *parents)
{
    for (size_t i = 0; i < PARENTS_KEPT; i++)
        free(parents->ring[i].header);
}
