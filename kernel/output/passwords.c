#include "kernel/output/passwords.h"

#include "common/jsontext.h"

#include <ctype.h>
#include <string.h>

#define STAND_IN "<password>"

enum form { FORM_PLAIN, FORM_REPR, FORM_QUOTED_REPR, FORM_BYTES, FORM_URL, FORM_COUNT };

static void append_byte(unsigned char c, enum form form, struct buffer *out)
{
    if (form == FORM_URL && !isalnum(c) && !strchr("-._~", c))
        buffer_printf(out, "%%%02X", c);
    else if (form == FORM_BYTES && c > '~')
        buffer_printf(out, "\\x%02x", c);
    else if (form != FORM_PLAIN && (c == '\\' || (c == '\'' && form == FORM_QUOTED_REPR)))
        buffer_printf(out, "\\%c", c);
    else
        buffer_printf(out, "%c", c);
}

void passwords_add(struct passwords *passwords, struct slice answer)
{
    AUTO_BUFFER struct buffer decoded = {0};
    jsontext_append_decoded(&decoded, answer);
    struct slice password = slice_trim(slice_of(buffer_string(&decoded)), " \t\r\n");
    for (enum form form = 0; password.size >= PASSWORDS_MIN_SIZE && form < FORM_COUNT; form++) {
        AUTO_BUFFER struct buffer text = {0};
        for (size_t i = 0; i < password.size; i++)
            append_byte((unsigned char)password.data[i], form, &text);
        if (!strlist_contains(&passwords->forms, buffer_string(&text)))
            strlist_add(&passwords->forms, buffer_string(&text));
    }
}

static void append_hidden(const void *context, struct slice text, struct buffer *out)
{
    const struct strlist *forms = context;
    for (struct slice next; text.size;) {
        size_t size = 0;
        for (size_t i = 0; i < forms->count; i++)
            if (*forms->items[i] == *text.data && slice_starts_with(text, forms->items[i]))
                size = GREATER(size, strlen(forms->items[i]));
        slice_take(&text, GREATER(size, 1), &next);
        buffer_append(out, size ? SLICE(STAND_IN) : next);
    }
}

struct slice passwords_hide(const struct passwords *passwords, struct slice text,
                            struct buffer *room)
{
    if (!passwords->forms.count)
        return text;
    append_hidden(&passwords->forms, text, room);
    return buffer_slice(room);
}

struct slice passwords_hide_in_json(const struct passwords *passwords, struct slice object,
                                    struct buffer *room)
{
    if (!passwords->forms.count || !jsontext_opens_object(object))
        return object;
    struct slice members = jsontext_inside(object);
    buffer_append(room, SLICE("{"));
    for (struct slice key, value; jsontext_take_member(&members, &key, &value);) {
        jsontext_append_key(room, jsontext_unquoted(key));
        if (slice_equals(key, "\"status\""))
            buffer_append(room, value);
        else
            jsontext_append_changed(room, value, append_hidden, &passwords->forms);
    }
    buffer_append(room, SLICE("}"));
    return buffer_slice(room);
}

void passwords_free(struct passwords *passwords)
{
    strlist_free(&passwords->forms);
}
