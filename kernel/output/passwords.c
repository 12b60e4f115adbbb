#include "kernel/output/passwords.h"

#include "common/json/jsontext.h"

#include <ctype.h>

#define STAND_IN "<password>"

/* One this short counts only as a whole word. Of a longer one, a start this long counts too. */
#define SHORT_SIZE 7
#define START_SIZE 12

#define URL_SIGNS "!\"#$%&'()*+,:;<=>?@[\\]^`{|}"

enum escape { ESCAPE_NONE, ESCAPE_BACKSLASH, ESCAPE_HEX, ESCAPE_PERCENT };

/* As it is, in a repr with either quote, in JSON, as bytes, and in the parts of a URL. */
static const struct form {
    const char *escaped;
    enum escape escape, high; /* for those, and for bytes beyond ASCII */
    bool has_plus;            /* for a space */
} FORMS[] = {
    {"", ESCAPE_NONE, ESCAPE_NONE, false},
    {"\\", ESCAPE_BACKSLASH, ESCAPE_NONE, false},
    {"\\'", ESCAPE_BACKSLASH, ESCAPE_NONE, false},
    {"\\\"", ESCAPE_BACKSLASH, ESCAPE_NONE, false},
    {"\\", ESCAPE_BACKSLASH, ESCAPE_HEX, false},
    {URL_SIGNS " ", ESCAPE_PERCENT, ESCAPE_PERCENT, false},
    {URL_SIGNS " /", ESCAPE_PERCENT, ESCAPE_PERCENT, false},
    {URL_SIGNS "/", ESCAPE_PERCENT, ESCAPE_PERCENT, true},
};

static void append_byte(int c, enum escape escape, struct buffer *out)
{
    if (escape == ESCAPE_PERCENT || escape == ESCAPE_HEX)
        buffer_printf(out, escape == ESCAPE_HEX ? "\\x%02x" : "%%%02X", c);
    else
        buffer_printf(out, escape ? "\\%c" : "%c", c);
}

static void add_form(struct passwords *self, struct buffer *text)
{
    strlist_add_once(&self->forms, buffer_string(text));
    buffer_clear(text);
}

void passwords_add(struct passwords *self, struct slice answer)
{
    AUTO_BUFFER decoded = jsontext_decode(answer);
    struct slice password = slice_trim(slice_of(buffer_string(&decoded)), " \t\r\n");
    AUTO_BUFFER text = {0};
    if (password.size < PASSWORDS_MIN_SIZE)
        return;
    for (const struct form *form = FORMS; form < FORMS + COUNT_OF(FORMS); form++) {
        for (size_t i = 0; i < password.size; i++) {
            int c = (unsigned char)password.data[i];
            bool is_escaped =
                c > '~' ? form->high != ESCAPE_NONE : strchr(form->escaped, c) != NULL;
            append_byte(c == ' ' && form->has_plus ? '+' : c,
                        !is_escaped ? ESCAPE_NONE
                        : c > '~'   ? form->high
                                    : form->escape,
                        &text);
        }
        add_form(self, &text);
    }
    buffer_append_xml(&text, password);
    add_form(self, &text);
}

/* The size of the form, or of enough of its start, that stands at `at`; else 0. */
static size_t match(const char *form, struct slice text, size_t at)
{
    size_t size = 0;
    while (form[size] && at + size < text.size && form[size] == text.data[at + size])
        size++;
    if (form[size] || size > SHORT_SIZE)
        return !form[size] || size >= START_SIZE ? size : 0;
    bool is_word = (!at || !isalnum((unsigned char)text.data[at - 1])) &&
                   (at + size == text.size || !isalnum((unsigned char)text.data[at + size]));
    return is_word ? size : 0;
}

static void append_hidden(const void *context, struct slice text, struct buffer *out)
{
    const struct strlist *forms = context;
    for (size_t at = 0; at < text.size;) {
        size_t size = 0;
        for (size_t i = 0; i < forms->count; i++) {
            size_t found = match(forms->items[i], text, at);
            size = GREATER(size, found);
        }
        buffer_append(out, size ? SLICE(STAND_IN) : (struct slice){text.data + at, 1});
        at += GREATER(size, 1);
    }
}

/* These return what they are given, or else what `room` now holds. */
static struct slice passwords_hide(const struct passwords *self, struct slice text,
                                   struct buffer *room)
{
    if (!self->forms.count)
        return text;
    append_hidden(&self->forms, text, room);
    return buffer_slice(room);
}

static void append_object(const struct passwords *self, struct slice object, bool is_top,
                          struct buffer *out)
{
    struct slice members = jsontext_inside(object);
    buffer_append(out, SLICE("{"));
    for (struct slice key, value; jsontext_take_member(&members, &key, &value);) {
        key = jsontext_unquoted(key);
        jsontext_append_key(out, key);
        bool is_base64 = slice_starts_with(key, "image/") && !slice_contains(key, "svg");
        if (is_top && slice_equals(key, "data") && jsontext_opens_object(value))
            append_object(self, value, false, out);
        else if (is_top ? slice_equals(key, "status") : is_base64)
            buffer_append(out, value);
        else
            jsontext_append_changed(out, value, append_hidden, &self->forms);
    }
    buffer_append(out, SLICE("}"));
}

struct slice passwords_hide_in_json(const struct passwords *self, struct slice object,
                                    struct buffer *room)
{
    if (!self->forms.count || !jsontext_opens_object(slice_trim(object, " \t\r\n")))
        return object;
    append_object(self, object, true, room);
    return buffer_slice(room);
}

void passwords_hide_in_message(const struct passwords *self, bool in_all,
                               struct worker_message *message, struct buffer *room)
{
    struct publication *publication = &message->publication;
    struct completion *completion = &message->completion;
    if (message->type == FRAME_STDERR || (message->type == FRAME_STDOUT && in_all))
        message->text = passwords_hide(self, message->text, room);
    else if (message->type == FRAME_PUBLISH && (in_all || !strcmp(publication->type, "error")))
        publication->content = passwords_hide_in_json(self, publication->content, room);
    else if (message->type == FRAME_DONE && (in_all || completion->failed))
        completion->reply = passwords_hide_in_json(self, completion->reply, room);
}

void passwords_free(struct passwords *self)
{
    strlist_free(&self->forms);
}
