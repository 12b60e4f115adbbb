/* Bytes: a slice borrows them, a buffer owns them. Parsers move through these, not pointers. */
#pragma once

#include "common/alloc.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

struct slice {
    const char *data;
    size_t size;
};

#define SLICE(literal) ((struct slice){"" literal, sizeof(literal) - 1})
/* The two arguments of a "%.*s". */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).data

struct slice slice_of(const char *text);
bool slice_equals(struct slice slice, const char *text);
bool slice_is_same(struct slice one, struct slice other);
bool slice_starts_with(struct slice slice, const char *start);
bool slice_contains(struct slice slice, const char *text);
bool slice_contains_one_of(struct slice slice, const char *const *texts, size_t count);
bool slice_has_any(struct slice slice, const char *characters);
/* Whether it is one of `words`, which have a space between them, in any case. */
bool slice_is_among(struct slice slice, const char *words);
/* Without those characters at either end. */
struct slice slice_trim(struct slice slice, const char *characters);
/* At most the first `size` bytes. */
struct slice slice_head(struct slice slice, size_t size);
/* Move the front of `from` into `taken`. They return false, and move nothing, if it is short. */
bool slice_take(struct slice *from, size_t size, struct slice *taken);
bool slice_take_u32(struct slice *from, uint32_t *taken);
/* Drops `start` from the front of `from`. Returns false if it is not there. */
bool slice_skip(struct slice *from, const char *start);
/* Moves one line, without its newline. Returns false when `from` is empty. */
bool slice_take_line(struct slice *from, struct slice *line);
/* Moves what stands before `separator`, and drops that. Takes all if there is none. */
bool slice_take_until(struct slice *from, char separator, struct slice *taken);
/* A NUL-terminated copy, which the caller frees. */
char *slice_copy(struct slice slice);

/* A queue of bytes. All zeroes is an empty one. Appending invalidates slices of it. */
struct buffer {
    char *memory;
    size_t start, end, capacity;
};

#define AUTO_BUFFER CLEANUP(buffer_free) struct buffer

void buffer_free(struct buffer *buffer);
size_t buffer_size(const struct buffer *buffer);
struct slice buffer_slice(const struct buffer *buffer);
/* The contents as a C string, valid until the buffer changes. */
const char *buffer_string(struct buffer *buffer);
void buffer_append(struct buffer *buffer, struct slice bytes);
/* Makes `bytes`, which lie elsewhere, all that it holds. */
void buffer_set(struct buffer *buffer, struct slice bytes);
/* Little-endian, like every integer in a frame. */
void buffer_append_u32(struct buffer *buffer, uint32_t value);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2, 3);
/*
 * With ? for each control character, so that a terminal takes none of it as a command, and an
 * escape like \u202e for each that reorders text.
 */
void buffer_append_masked(struct buffer *buffer, struct slice text);
/* As text or a quoted attribute in HTML and XML. */
void buffer_append_xml(struct buffer *buffer, struct slice text);
void buffer_consume(struct buffer *buffer, size_t size);
void buffer_clear(struct buffer *buffer);
/* One read(2) of at most `limit` bytes. Returns the count, 0 at the end, or a negative errno. */
ssize_t buffer_read(struct buffer *buffer, int fd, size_t limit);
/* Writes and consumes until empty or `fd` would block. Returns 0 or a negative errno. */
int buffer_write(struct buffer *buffer, int fd);
