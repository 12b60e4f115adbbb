/* A list of indexes into one of the history's arrays. All zeroes is an empty one. */
#pragma once

#include "common/alloc.h"

#include <stdbool.h>
#include <stdint.h>

struct indexes {
    uint32_t *items;
    size_t count;
};

#define AUTO_INDEXES CLEANUP(indexes_free) struct indexes

void indexes_add(struct indexes *list, uint32_t index);
bool indexes_contain(const struct indexes *list, uint32_t index);
/* Also drops repeats. */
void indexes_sort(struct indexes *list);
void indexes_free(struct indexes *list);
