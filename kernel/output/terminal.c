#include "kernel/output/terminal.h"

#define ESCAPE '\033'

static bool is_between(char byte, char low, char high)
{
    return byte >= low && byte <= high;
}

/* Returns the index after the sequence whose escape is before `at`. The forms are ECMA-48's. */
static size_t skip_sequence(struct slice line, size_t at)
{
    int kind = at < line.size ? (unsigned char)line.data[at] : 0;
    if (kind == ']' || kind == 'P' || kind == '_') {
        while (at < line.size && line.data[at] != '\a' && line.data[at] != ESCAPE)
            at++;
        return at;
    }
    for (at += kind == '[';
         at < line.size && is_between(line.data[at], ' ', kind == '[' ? '?' : '/');)
        at++;
    return at + (at < line.size && is_between(line.data[at], '0', '~'));
}

static void append_without_controls(struct buffer *out, struct slice line)
{
    for (size_t at = 0; at < line.size;) {
        size_t start = at;
        while (at < line.size && (line.data[at] == '\t' ||
                                  ((unsigned char)line.data[at] >= ' ' && line.data[at] != '\177')))
            at++;
        buffer_append(out, (struct slice){line.data + start, at - start});
        if (at < line.size)
            at = line.data[at] == ESCAPE ? skip_sequence(line, at + 1) : at + 1;
    }
}

void terminal_append_plain(struct buffer *out, struct slice text)
{
    bool ends_line = text.size && text.data[text.size - 1] == '\n';
    for (struct slice line; slice_take_line(&text, &line);) {
        struct slice last = SLICE("");
        for (struct slice form; slice_take_until(&line, '\r', &form);)
            last = form.size ? form : last;
        append_without_controls(out, last);
        if (text.size || ends_line)
            buffer_append(out, SLICE("\n"));
    }
}

static bool begins_harmless_sequence(struct slice text)
{
    if (!slice_skip(&text, "\033["))
        return false;
    if (slice_skip(&text, "?25")) /* whether the cursor shows */
        return slice_has_any(slice_head(text, 1), "hl");
    size_t at = 0;
    while (at < text.size && is_between(text.data[at], '0', ';'))
        at++;
    return at < text.size && slice_has_any((struct slice){text.data + at, 1}, "ABCDEFGHJKm");
}

void terminal_append_harmless(struct buffer *out, struct slice text, unsigned char *previous)
{
    for (struct slice next; text.size;) {
        unsigned char byte = (unsigned char)*text.data;
        /* U+0080 to U+009F are controls too. With the byte before it, this makes a space. */
        bool is_high_control = *previous == 0xc2 && byte >= 0x80 && byte < 0xa0;
        bool is_refused = byte == ESCAPE && !begins_harmless_sequence(text);
        slice_take(&text, 1, &next);
        buffer_append(out, is_high_control ? SLICE("\xa0") : is_refused ? SLICE("^[") : next);
        *previous = byte;
    }
}
