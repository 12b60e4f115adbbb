/* Looks through a numpy array of objects, where a loop in Python would take ten times as long. */
#include "worker/preload/preload.h"

#define PREFETCH_DISTANCE 32

/* `type_offset` is where an object has its type. An item may be NULL, which stands for None. */
EXPORT bool redoubt_has_only(char *const *items, size_t count, size_t type_offset,
                             void *const *types, size_t type_count);

bool redoubt_has_only(char *const *items, size_t count, size_t type_offset, void *const *types,
                      size_t type_count)
{
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_DISTANCE < count)
            __builtin_prefetch(items[i + PREFETCH_DISTANCE]);
        size_t known = 0;
        while (items[i] && known < type_count && types[known] != *(void **)(items[i] + type_offset))
            known++;
        if (known == type_count)
            return false;
    }
    return true;
}
