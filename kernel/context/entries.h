/* The parts of a context, each as a line of text and as a JSON object. */
#pragma once

#include "kernel/context/context.h"

struct entry {
    struct buffer line;
    json_t *object;
};

struct entry_maker {
    const struct context_sources *sources;
    const uint8_t *annotations;
    const struct slice *values; /* by key */
};

/* `size` bounds each text in it. */
struct entry entry_of_name(const struct entry_maker *maker, uint32_t key, size_t size);
struct entry entry_of_execution(const struct entry_maker *maker, uint32_t index, size_t size);
struct entry entry_of_running(const struct event *event, size_t size);
struct entry entry_of_error(const struct entry_maker *maker, const struct indexes *upstream,
                            size_t size);
/* The execution that has bound a key to what it is now. */
uint32_t entry_find_binder(const struct history *history, uint32_t key);
void entry_free(struct entry *entry);
