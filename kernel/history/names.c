#include "kernel/history/names.h"

#include "common/frame.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#define UNKNOWN "?"

struct names {
    json_t *table; /* jansson's object is a seeded hash table that keeps the order of insertion */
};

struct names *names_new(void)
{
    struct names *names = alloc_zeroed(sizeof *names);
    names->table = json_object();
    return names;
}

void names_free(struct names *names)
{
    if (names)
        json_decref(names->table);
    free(names);
}

void names_update(struct names *names, struct slice changes)
{
    struct slice name;
    struct slice print;
    while (frame_take_part(&changes, &name) && frame_take_part(&changes, &print)) {
        if (name.size + print.size > NAMES_MAX_SIZE || memchr(name.data, '\0', name.size))
            continue;
        if (!print.size)
            json_object_deln(names->table, name.data, name.size);
        else if (json_object_size(names->table) < NAMES_MAX_COUNT ||
                 json_object_getn(names->table, name.data, name.size))
            json_object_setn_new(names->table, name.data, name.size,
                                 json_stringn(print.data, print.size));
    }
}

static bool is_known(const json_t *print)
{
    return strcmp(json_string_value(print), UNKNOWN) != 0;
}

void names_list_known(const struct names *names, struct buffer *parts)
{
    const char *name;
    json_t *print;
    json_object_foreach (names->table, name, print)
        if (is_known(print))
            frame_append_part(parts, slice_of(name));
}

/* The first `earlier` items are from another comparison. */
static void note(struct strlist *list, size_t earlier, const char *name)
{
    if (!strlist_contains(&(struct strlist){list->items, earlier}, name))
        strlist_add(list, name);
}

void names_compare(const struct names *expected, const struct names *actual,
                   struct names_difference *difference)
{
    const struct names_difference earlier = *difference;
    const char *name;
    json_t *print;
    json_object_foreach (expected->table, name, print) {
        const json_t *found = json_object_get(actual->table, name);
        if (!found)
            note(&difference->lost, earlier.lost.count, name);
        else if (!is_known(print) || !is_known(found))
            note(&difference->unverified, earlier.unverified.count, name);
        else if (!json_equal(print, found))
            note(&difference->changed, earlier.changed.count, name);
    }
    json_object_foreach (actual->table, name, print)
        if (!json_object_get(expected->table, name))
            note(&difference->changed, earlier.changed.count, name);
}

void names_difference_free(struct names_difference *difference)
{
    strlist_free(&difference->lost);
    strlist_free(&difference->changed);
    strlist_free(&difference->unverified);
}
