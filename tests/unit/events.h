/* Histories written as text: "b:x r:y b1:z=print" is an execution with those effects. */
#pragma once

#include "kernel/history/history.h"

#include <stdlib.h>
#include <string.h>

static inline void encode_cell(struct event event, const char *text, struct buffer *bytes)
{
    AUTO_BUFFER effects = {0};
    AUTO_FREE char *words = alloc_string(text);
    for (char *rest = words, *word; (word = strsep(&rest, " ")) && *word;) {
        const char *tag = strsep(&word, ":");
        char *key = strsep(&word, "=");
        for (char *space; (space = strchr(key, '~'));)
            *space = ' ';
        effect_append(&effects,
                      (struct effect){(enum effect_tag)tag[0], (uint32_t)strtoul(tag + 1, NULL, 10),
                                      slice_of(key), slice_of(word ? word : "?")});
    }
    event.code = SLICE("\"\"");
    event.effects = buffer_slice(&effects);
    event_encode(&event, bytes);
}

static inline void add_cell(struct history *history, const char *cell, const char *text)
{
    AUTO_BUFFER bytes = {0};
    encode_cell((struct event){.cell = slice_of(cell)}, text, &bytes);
    history_add(history, buffer_slice(&bytes));
}

/* As after a death. */
static inline void make_all_wait(struct history *history)
{
    for (uint32_t i = 1; i < history->key_count; i++)
        history->keys[i].waiting = history->keys[i].current != 0;
}
