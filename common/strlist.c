#include "common/strlist.h"

void strlist_adopt(struct strlist *list, char *text)
{
    list->items = alloc_grow(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strlist_add(struct strlist *list, const char *text)
{
    strlist_adopt(list, alloc_string(text));
}

void strlist_add_all(struct strlist *list, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        strlist_add(list, texts[i]);
}

void strlist_add_once(struct strlist *list, const char *text)
{
    if (!strlist_contains(list, text))
        strlist_add(list, text);
}

void strlist_extend(struct strlist *list, const struct strlist *more)
{
    for (size_t i = 0; i < more->count; i++)
        strlist_add(list, more->items[i]);
}

bool strlist_contains(const struct strlist *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (!strcmp(list->items[i], text))
            return true;
    return false;
}

void strlist_cut(struct strlist *list, size_t count)
{
    while (list->count > count)
        alloc_free_at(&list->items[--list->count]);
}

void strlist_free(struct strlist *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strlist){0};
}
