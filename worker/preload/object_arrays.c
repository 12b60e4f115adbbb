/* Looks through a numpy array of objects, where a loop in Python would take ten times as long. */
#include "worker/preload/preload.h"

#define PREFETCH_DISTANCE 32

/* `type_offset` is where an object has its type. An item may be NULL, which stands for None. */
EXPORT bool redoubt_has_only(char *const *items, size_t count, size_t type_offset,
                             void *const *types, size_t type_count);
/* Of which objects they are, in any order. It touches none of them, and so is far quicker. */
EXPORT uint64_t redoubt_checksum_items(const uintptr_t *items, size_t count);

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

uint64_t redoubt_checksum_items(const uintptr_t *items, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t mixed = items[i] * UINT64_C(0x9e3779b97f4a7c15);
        sum += mixed ^ (mixed >> 29);
    }
    return sum;
}
