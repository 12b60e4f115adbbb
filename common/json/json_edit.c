#include "common/json/json_edit.h"

#include "common/json/jsontext.h"

/* Deeper levels are not indented further, since that would multiply the size. */
static const char INDENTATION[] = "\n                                ";

struct slice json_edit_as_object(struct slice value)
{
    return jsontext_opens_object(value) ? value : SLICE("{}");
}

static void append_member(struct buffer *out, struct slice key, struct slice value)
{
    jsontext_append_separator(out);
    buffer_append(out, key);
    buffer_append(out, SLICE(":"));
    buffer_append(out, value);
}

static void set_quoted(struct buffer *object, struct slice key, struct slice value)
{
    struct buffer out = {0};
    bool placed = false;
    struct slice rest = jsontext_inside(buffer_slice(object));
    buffer_append(&out, SLICE("{"));
    for (struct slice name, old; jsontext_take_member(&rest, &name, &old);) {
        if (!placed && memcmp(name.data, key.data, LESSER(name.size, key.size)) >= 0) {
            append_member(&out, key, value);
            placed = true;
        }
        if (!slice_is_same(name, key))
            append_member(&out, name, old);
    }
    if (!placed)
        append_member(&out, key, value);
    buffer_append(&out, SLICE("}"));
    buffer_free(object);
    *object = out;
}

void json_edit_set(struct buffer *object, const char *key, struct slice value)
{
    AUTO_BUFFER quoted = {0};
    jsontext_append_string(&quoted, slice_of(key));
    set_quoted(object, buffer_slice(&quoted), value);
}

void json_edit_remove(struct buffer *object, const char *key)
{
    struct buffer out = {0};
    struct slice rest = jsontext_inside(buffer_slice(object));
    buffer_append(&out, SLICE("{"));
    for (struct slice name, value; jsontext_take_member(&rest, &name, &value);)
        if (!slice_equals(jsontext_unquoted(name), key))
            append_member(&out, name, value);
    buffer_append(&out, SLICE("}"));
    buffer_free(object);
    *object = out;
}

void json_edit_merge(struct buffer *object, struct slice changes)
{
    struct slice rest = jsontext_inside(json_edit_as_object(changes));
    for (struct slice key, value; jsontext_take_member(&rest, &key, &value);)
        set_quoted(object, key, value);
}

void json_edit_append_lines(struct buffer *out, struct slice text)
{
    buffer_append(out, SLICE("["));
    for (struct slice line; text.size;) {
        const char *end = memchr(text.data, '\n', text.size);
        slice_take(&text, end ? (size_t)(end - text.data) + 1 : text.size, &line);
        jsontext_append_separator(out);
        jsontext_append_string(out, line);
    }
    buffer_append(out, SLICE("]"));
}

bool json_edit_append_joined(struct buffer *out, struct slice value)
{
    if (!jsontext_opens_array(value)) {
        jsontext_append_decoded(out, value);
        return jsontext_is_string(value);
    }
    struct slice rest = jsontext_inside(value);
    for (struct slice line; jsontext_take_item(&rest, &line);) {
        if (!jsontext_is_string(line))
            return false;
        jsontext_append_decoded(out, line);
    }
    return true;
}

/* Moves a bracket, a separator, or a value that is neither array nor object. */
static bool take_token(struct slice *json, struct slice *token)
{
    while (json->size && (unsigned char)json->data[0] <= ' ')
        slice_take(json, 1, token);
    if (!json->size || strchr("[]{},:", json->data[0]))
        return slice_take(json, 1, token);
    struct slice rest = *json;
    return jsontext_take_item(&rest, token) && slice_take(json, token->size, token);
}

void json_edit_append_indented(struct buffer *out, struct slice json)
{
    size_t depth = 0;
    char previous = 0;
    for (struct slice token; take_token(&json, &token); previous = token.data[0]) {
        bool opened = previous == '[' || previous == '{';
        bool closes = token.data[0] == ']' || token.data[0] == '}';
        depth = depth + opened - closes;
        if (previous == ',' || opened != closes)
            buffer_append(out, slice_head(slice_of(INDENTATION), 1 + depth));
        else if (previous == ':')
            buffer_append(out, SLICE(" "));
        buffer_append(out, token);
    }
    buffer_append(out, SLICE("\n"));
}
