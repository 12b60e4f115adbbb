#include "common/buffer.h"

#include <endian.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* An emptied buffer larger than this gives its memory back, so one big message leaves no mark. */
#define KEPT_CAPACITY (2 * MIB)

struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

bool slice_equals(struct slice slice, const char *text)
{
    return slice_is_same(slice, slice_of(text));
}

bool slice_is_same(struct slice one, struct slice other)
{
    return one.size == other.size && (!one.size || !memcmp(one.data, other.data, one.size));
}

bool slice_starts_with(struct slice slice, const char *start)
{
    return slice_equals(slice_head(slice, strlen(start)), start);
}

bool slice_contains(struct slice slice, const char *text)
{
    return slice.size && memmem(slice.data, slice.size, text, strlen(text));
}

bool slice_contains_one_of(struct slice slice, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (slice_contains(slice, texts[i]))
            return true;
    return false;
}

bool slice_has_any(struct slice slice, const char *characters)
{
    for (; slice.size && *characters; characters++)
        if (memchr(slice.data, *characters, slice.size))
            return true;
    return false;
}

bool slice_is_among(struct slice slice, const char *words)
{
    struct slice rest = slice_of(words);
    for (struct slice word; slice_take_until(&rest, ' ', &word);)
        if (word.size == slice.size && !strncasecmp(word.data, slice.data, word.size))
            return true;
    return false;
}

struct slice slice_trim(struct slice slice, const char *characters)
{
    while (slice.size && slice_has_any(slice_head(slice, 1), characters))
        slice = (struct slice){slice.data + 1, slice.size - 1};
    while (slice.size && slice_has_any((struct slice){slice.data + slice.size - 1, 1}, characters))
        slice.size--;
    return slice;
}

struct slice slice_head(struct slice slice, size_t size)
{
    return (struct slice){slice.data, size < slice.size ? size : slice.size};
}

bool slice_take(struct slice *from, size_t size, struct slice *taken)
{
    if (size > from->size)
        return false;
    *taken = (struct slice){from->data, size};
    if (size)
        *from = (struct slice){from->data + size, from->size - size};
    return true;
}

bool slice_take_u32(struct slice *from, uint32_t *taken)
{
    struct slice bytes;
    if (!slice_take(from, sizeof *taken, &bytes))
        return false;
    memcpy(taken, bytes.data, sizeof *taken);
    *taken = le32toh(*taken);
    return true;
}

bool slice_skip(struct slice *from, const char *start)
{
    struct slice skipped;
    return slice_starts_with(*from, start) && slice_take(from, strlen(start), &skipped);
}

bool slice_take_until(struct slice *from, char separator, struct slice *taken)
{
    if (!from->size)
        return false;
    const char *end = memchr(from->data, separator, from->size);
    if (!end)
        return slice_take(from, from->size, taken);
    struct slice skipped;
    return slice_take(from, (size_t)(end - from->data), taken) && slice_take(from, 1, &skipped);
}

bool slice_take_line(struct slice *from, struct slice *line)
{
    return slice_take_until(from, '\n', line);
}

char *slice_copy(struct slice slice)
{
    char *copy = alloc_resize(NULL, slice.size + 1, 1);
    if (slice.size)
        memcpy(copy, slice.data, slice.size);
    copy[slice.size] = '\0';
    return copy;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

struct slice buffer_slice(const struct buffer *buffer)
{
    if (!buffer->memory)
        return SLICE("");
    return (struct slice){buffer->memory + buffer->start, buffer_size(buffer)};
}

/* Returns room for `size` more bytes at the end. */
static char *reserve(struct buffer *buffer, size_t size)
{
    size_t used = buffer_size(buffer);
    if (buffer->memory && buffer->capacity - buffer->end < size && buffer->start >= used) {
        memmove(buffer->memory, buffer->memory + buffer->start, used);
        buffer->start = 0;
        buffer->end = used;
    }
    if (!buffer->memory || buffer->capacity - buffer->end < size) {
        buffer->capacity = buffer->end + buffer->end / 2 + size + 64;
        buffer->memory = alloc_resize(buffer->memory, buffer->capacity, 1);
    }
    return buffer->memory + buffer->end;
}

const char *buffer_string(struct buffer *buffer)
{
    *reserve(buffer, 1) = '\0';
    return buffer->memory + buffer->start;
}

void buffer_append(struct buffer *buffer, struct slice bytes)
{
    if (!bytes.size)
        return;
    memcpy(reserve(buffer, bytes.size), bytes.data, bytes.size);
    buffer->end += bytes.size;
}

void buffer_set(struct buffer *buffer, struct slice bytes)
{
    buffer_clear(buffer);
    buffer_append(buffer, bytes);
}

void buffer_append_u32(struct buffer *buffer, uint32_t value)
{
    uint32_t little = htole32(value);
    buffer_append(buffer, (struct slice){(const char *)&little, sizeof little});
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    va_start(arguments, format);
    vsnprintf(reserve(buffer, size + 1), size + 1, format, arguments);
    va_end(arguments);
    buffer->end += size;
}

/* Unicode's Bidi_Control characters. Returns the one that it has moved off `text`, or 0. */
static unsigned take_reordering(struct slice *text)
{
    const unsigned char *bytes = (const unsigned char *)text->data;
    struct slice taken;
    if (slice_skip(text, "\xd8\x9c"))
        return 0x61c;
    if (text->size < 3 || bytes[0] != 0xe2 || (bytes[1] & 0xc0) != 0x80 ||
        (bytes[2] & 0xc0) != 0x80)
        return 0;
    unsigned code = 0x2000 | (bytes[1] & 0x3fU) << 6 | (bytes[2] & 0x3fU);
    bool reorders = code == 0x200e || code == 0x200f || (code >= 0x202a && code <= 0x202e) ||
                    (code >= 0x2066 && code <= 0x2069);
    return reorders && slice_take(text, 3, &taken) ? code : 0;
}

void buffer_append_masked(struct buffer *buffer, struct slice text)
{
    for (struct slice byte; text.size;) {
        unsigned reordering = take_reordering(&text);
        if (reordering) {
            buffer_printf(buffer, "\\u%04x", reordering);
        } else if (slice_take(&text, 1, &byte)) {
            unsigned char c = (unsigned char)byte.data[0];
            /* U+0080 to U+009F are controls too. */
            bool high = c == 0xc2 && text.size && ((unsigned char)text.data[0] & 0xe0) == 0x80 &&
                        slice_take(&text, 1, &byte);
            buffer_append(buffer, high || (c < ' ' && c != '\t') || c == 0x7f ? SLICE("?") : byte);
        }
    }
}

void buffer_append_xml(struct buffer *buffer, struct slice text)
{
    static const char *const references[128] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&quot;"};
    size_t start = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c >= COUNT_OF(references) || !references[c])
            continue;
        buffer_append(buffer, (struct slice){text.data + start, i - start});
        buffer_append(buffer, slice_of(references[c]));
        start = i + 1;
    }
    if (start < text.size)
        buffer_append(buffer, (struct slice){text.data + start, text.size - start});
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    buffer->start += size;
    if (buffer->start >= buffer->end)
        buffer_clear(buffer);
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > KEPT_CAPACITY)
        buffer_free(buffer);
    buffer->start = buffer->end = 0;
}

ssize_t buffer_read(struct buffer *buffer, int fd, size_t limit)
{
    char *room = reserve(buffer, limit);
    ssize_t count = TEMP_FAILURE_RETRY(read(fd, room, limit));
    if (count < 0)
        return -errno;
    buffer->end += (size_t)count;
    return count;
}

int buffer_write(struct buffer *buffer, int fd)
{
    while (buffer_size(buffer)) {
        struct slice bytes = buffer_slice(buffer);
        ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.size));
        if (count < 0)
            return errno == EAGAIN ? 0 : -errno;
        buffer_consume(buffer, (size_t)count);
    }
    return 0;
}
