#include "common/utf8.h"

int utf8_character_size(struct slice bytes)
{
    if (!bytes.size)
        return 0;
    const unsigned char *byte = (const unsigned char *)bytes.data;
    if (byte[0] < 0x80)
        return 1;
    if (byte[0] < 0xc2 || byte[0] > 0xf4)
        return -1;
    size_t size = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
    unsigned low = byte[0] == 0xe0 ? 0xa0 : byte[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = byte[0] == 0xed ? 0x9f : byte[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < size; i++) {
        if (i == bytes.size)
            return 0;
        if (byte[i] < low || byte[i] > high)
            return -1;
        low = 0x80;
        high = 0xbf;
    }
    return (int)size;
}

size_t utf8_whole_size(struct slice bytes)
{
    for (size_t tail = 1; tail <= 3 && tail <= bytes.size; tail++)
        if (utf8_character_size((struct slice){bytes.data + bytes.size - tail, tail}) == 0)
            return bytes.size - tail;
    return bytes.size;
}

struct slice utf8_head(struct slice bytes, size_t size)
{
    return slice_head(bytes, utf8_whole_size(slice_head(bytes, size)));
}

static size_t valid_size(struct slice bytes)
{
    size_t at = 0;
    while (at < bytes.size) {
        int size = utf8_character_size((struct slice){bytes.data + at, bytes.size - at});
        if (size <= 0)
            break;
        at += (size_t)size;
    }
    return at;
}

void utf8_append_repaired(struct buffer *out, struct slice bytes)
{
    for (struct slice run; bytes.size && slice_take(&bytes, valid_size(bytes), &run);) {
        buffer_append(out, run);
        if (slice_take(&bytes, 1, &run))
            buffer_append(out, SLICE("\xef\xbf\xbd"));
    }
}

void utf8_append_code_point(struct buffer *out, uint32_t code)
{
    static const unsigned char leads[] = {0, 0xc0, 0xe0, 0xf0};
    size_t more = (size_t)(code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[COUNT_OF(leads)];
    for (size_t i = more; i > 0; i--, code >>= 6)
        bytes[i] = (char)(0x80 | (code & 0x3f));
    bytes[0] = (char)(leads[more] | code);
    buffer_append(out, (struct slice){bytes, more + 1});
}
