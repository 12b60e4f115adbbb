/*
 * The journal's format. It is a line "redoubt journal VERSION SEED", and then for each event its
 * size as a little-endian word, the first 8 bytes of its SHA-256, and its bytes.
 */
#pragma once

#include "kernel/history/history.h"

/* The events of each format are valid in the next, which has further effects. */
#define JOURNAL_VERSION 3

enum journal_status {
    JOURNAL_WHOLE,
    JOURNAL_TORN,    /* its last event was cut short, and so was never answered */
    JOURNAL_DAMAGED, /* events are missing after those that were read */
    JOURNAL_NEWER,
};

struct journal_reading {
    enum journal_status status;
    size_t sound_size; /* of the start that has been read; 0 if even the first line is not */
    bool is_older;     /* its first line has to be written anew before an event is added */
    uint32_t seed;     /* for Python's hashes, which decide the order of sets */
};

struct journal_reading journal_read(struct slice bytes, struct history *history);
/* The start of the first line, up to the seed. */
void journal_append_format(struct buffer *out);
void journal_append_title(struct buffer *out, uint32_t seed);
void journal_append_event(struct buffer *out, struct slice event);
