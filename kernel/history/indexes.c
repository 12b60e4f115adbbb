#include "kernel/history/indexes.h"

void indexes_add(struct indexes *list, uint32_t index)
{
    list->items = alloc_grow(list->items, list->count, sizeof index);
    list->items[list->count++] = index;
}

bool indexes_contain(const struct indexes *list, uint32_t index)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i] == index)
            return true;
    return false;
}

static int by_value(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

void indexes_sort(struct indexes *list)
{
    struct indexes sorted = {0};
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, by_value);
    for (size_t i = 0; i < list->count; i++)
        if (!i || list->items[i] != list->items[i - 1])
            indexes_add(&sorted, list->items[i]);
    indexes_free(list);
    *list = sorted;
}

void indexes_free(struct indexes *list)
{
    alloc_free_at(&list->items);
    list->count = 0;
}
