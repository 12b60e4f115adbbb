#include "kernel/mcp/images.h"

#include "common/json/jsontext.h"
#include "common/units.h"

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
