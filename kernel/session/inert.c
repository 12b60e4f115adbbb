#include "kernel/session/inert.h"

#include "common/jsontext.h"
#include "common/jsontree.h"

#include <string.h>

#define MAX_REPLY_SIZE (16 * MIB)
#define STAND_IN "[redoubt] An output was removed (--active-output strip)."

/* Not Markdown, LaTeX, SVG or PDF: each can carry HTML, scripts or self-loading links. */
static const char *const TYPES[] = {"text/plain", "application/json", "image/png",
                                    "image/jpeg", "image/gif",        "image/webp"};

static void append_bundle(struct slice content, struct buffer *out)
{
    static const char *const others[] = {"transient", "execution_count", "metadata"};
    struct slice data = jsontext_member(content, "data");
    buffer_printf(out, "{\"data\":{");
    size_t start = buffer_size(out);
    for (size_t i = 0; i < COUNT_OF(TYPES); i++) {
        struct slice value = jsontext_member(data, TYPES[i]);
        if (value.size)
            buffer_printf(out, "%s\"%s\":", buffer_size(out) > start ? "," : "", TYPES[i]);
        buffer_append(out, value);
    }
    /* An empty bundle is how a display is reserved for later updates. */
    if (buffer_size(out) == start && data.size > strlen("{}"))
        buffer_printf(out, "\"text/plain\":\"" STAND_IN "\"");
    buffer_printf(out, "}");
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct slice value = jsontext_member(content, others[i]);
        if (value.size)
            buffer_printf(out, ",\"%s\":", others[i]);
        buffer_append(out, value);
    }
    buffer_printf(out, "}");
}

bool inert_publication(struct publication *publication, struct buffer *room)
{
    if (strstr(publication->type, "display_data") || !strcmp(publication->type, "execute_result")) {
        append_bundle(publication->content, room);
        publication->content = buffer_slice(room);
    }
    return strncmp(publication->type, "comm_", strlen("comm_")) != 0;
}

static void strip_bundle_of(json_t *holder)
{
    json_t *data = json_object_get(holder, "data");
    if (!data)
        return;
    json_t *kept = json_object();
    for (size_t i = 0; i < COUNT_OF(TYPES); i++)
        json_object_set(kept, TYPES[i], json_object_get(data, TYPES[i]));
    json_object_set_new(holder, "data", kept);
}

bool inert_reply(struct slice reply, struct buffer *out)
{
    json_auto_t *fields = jsontree_load(reply, MAX_REPLY_SIZE, JSON_ALLOW_NUL);
    if (!fields)
        return false;
    size_t index;
    const char *key;
    json_t *each;
    strip_bundle_of(fields);
    json_array_foreach (json_object_get(fields, "payload"), index, each)
        strip_bundle_of(each);
    json_object_foreach (json_object_get(fields, "user_expressions"), key, each)
        strip_bundle_of(each);
    jsontree_append(out, fields, 0);
    return true;
}
