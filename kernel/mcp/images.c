#include "kernel/mcp/images.h"

#include "common/json/jsontext.h"
#include "common/units.h"

#include <openssl/evp.h>

#define ALPHABET "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* By the bytes and not by what the cell calls them: a wrong label can fail a whole conversation. */
static const char *find_type(const char *base64)
{
    static const struct {
        const char *start, *type;
    } types[] = {{"iVBORw0KGg", "image/png"},
                 {"/9j/", "image/jpeg"},
                 {"R0lGOD", "image/gif"},
                 {"UklGR", "image/webp"}};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (!strncmp(base64, types[i].start, strlen(types[i].start)))
            return types[i].type;
    return NULL;
}

static bool is_base64(struct buffer *text)
{
    const char *start = buffer_string(text);
    size_t digits = strspn(start, ALPHABET);
    size_t padding = strspn(start + digits, "=");
    return digits + padding == buffer_size(text) && padding <= 2 && buffer_size(text) % 4 == 0;
}

static uint32_t read_number(struct slice bytes, size_t at, size_t size, bool is_big_endian)
{
    uint32_t number = 0;
    for (size_t i = 0; i < size && at + size <= bytes.size; i++)
        number = number << 8 | (unsigned char)bytes.data[at + (is_big_endian ? i : size - 1 - i)];
    return number;
}

/* Its segments have a marker and a length. The start of a frame is C0 to CF, but for three. */
static uint32_t measure_jpeg(struct slice bytes)
{
    for (size_t at = 2; at < bytes.size; at += 2 + read_number(bytes, at + 2, 2, true)) {
        uint32_t marker = read_number(bytes, at + 1, 1, true);
        if (marker >> 4 == 0xc && marker != 0xc4 && marker != 0xc8 && marker != 0xcc)
            return GREATER(read_number(bytes, at + 5, 2, true),
                           read_number(bytes, at + 7, 2, true));
    }
    return 0;
}

static uint32_t measure_webp(struct slice bytes)
{
    uint32_t form = read_number(bytes, 15, 1, true);
    uint32_t packed = read_number(bytes, 21, 4, false);
    if (form == 'X')
        return 1 + GREATER(read_number(bytes, 24, 3, false), read_number(bytes, 27, 3, false));
    if (form == 'L')
        return 1 + GREATER(packed & 0x3fff, packed >> 14 & 0x3fff);
    return GREATER(read_number(bytes, 26, 2, false) & 0x3fff,
                   read_number(bytes, 28, 2, false) & 0x3fff);
}

/* The longer side. */
static uint32_t measure(const char *type, struct slice base64)
{
    AUTO_FREE char *data = alloc_zeroed(base64.size + 1);
    int size = EVP_DecodeBlock((unsigned char *)data, (const unsigned char *)base64.data,
                               (int)base64.size);
    struct slice bytes = {data, (size_t)GREATER(size, 0)};
    if (!strcmp(type, "image/png"))
        return GREATER(read_number(bytes, 16, 4, true), read_number(bytes, 20, 4, true));
    if (!strcmp(type, "image/gif"))
        return GREATER(read_number(bytes, 6, 2, false), read_number(bytes, 8, 2, false));
    return strcmp(type, "image/jpeg") ? measure_webp(bytes) : measure_jpeg(bytes);
}

void images_add(struct images *images, struct slice base64, struct buffer *caption)
{
    AUTO_BUFFER digits = {0};
    AUTO_BUFFER lines = jsontext_decode(base64);
    for (struct slice rest = buffer_slice(&lines), line; slice_take_line(&rest, &line);)
        buffer_append(&digits, line);
    const char *type = find_type(buffer_string(&digits));
    if (!type || !is_base64(&digits)) {
        buffer_printf(caption, "[image left out: it is no PNG, JPEG, GIF or WebP]");
    } else if (buffer_size(&digits) > IMAGES_MAX_IMAGE_SIZE) {
        buffer_printf(caption, "[image left out: it is over %s; make it smaller]",
                      units_size(IMAGES_MAX_IMAGE_SIZE / 4 * 3).text);
    } else if (measure(type, buffer_slice(&digits)) > IMAGES_MAX_SIDE) {
        buffer_printf(caption, "[image left out: a side is over %d pixels; make it smaller]",
                      IMAGES_MAX_SIDE);
    } else if (images->count == IMAGES_MAX_COUNT) {
        buffer_printf(caption, "[image left out: a result has at most %d]", IMAGES_MAX_COUNT);
    } else {
        buffer_printf(caption, "[image %u]", ++images->count);
        images->blocks = images->blocks ? images->blocks : json_array();
        json_array_append_new(images->blocks,
                              json_pack("{s:s, s:s, s:s}", "type", "image", "mimeType", type,
                                        "data", buffer_string(&digits)));
    }
}

void images_free(struct images *images)
{
    json_decref(images->blocks);
    *images = (struct images){0};
}
