/* A list that owns its strings. All zeroes is an empty one. */
#pragma once

#include "common/alloc.h"

#include <stdbool.h>

struct strlist {
    char **items; /* ends in NULL, as argv does; NULL itself while empty */
    size_t count;
};

#define AUTO_STRLIST CLEANUP(strlist_free) struct strlist

void strlist_add(struct strlist *list, const char *text);
/* Takes over `text`. */
void strlist_adopt(struct strlist *list, char *text);
void strlist_add_all(struct strlist *list, const char *const *texts, size_t count);
#define STRLIST_ADD(list, ...)                                                                     \
    strlist_add_all(list, (const char *[]){__VA_ARGS__},                                           \
                    sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))
/* Unless it is there already. */
void strlist_add_once(struct strlist *list, const char *text);
void strlist_extend(struct strlist *list, const struct strlist *more);
bool strlist_contains(const struct strlist *list, const char *text);
/* Keeps only the first `count`. */
void strlist_cut(struct strlist *list, size_t count);
void strlist_free(struct strlist *list);
