#include "sandbox/markup/css.h"

#include <ctype.h>

#define MAX_DEPTH 16
#define MAX_FUNCTION_NAME 32
#define SPACES " \t\n\r\f"

static const char FUNCTIONS[] =
    "rgb rgba hsl hsla hwb lab lch oklab oklch color color-mix light-dark var env calc min max "
    "clamp round abs minmax repeat fit-content counter counters cubic-bezier steps anchor "
    "linear-gradient radial-gradient conic-gradient repeating-linear-gradient "
    "repeating-radial-gradient -webkit-linear-gradient -moz-linear-gradient "
    "matrix translate translatex translatey translate3d scale scalex scaley rotate skew skewx "
    "skewy rect inset circle ellipse polygon blur brightness contrast drop-shadow grayscale "
    "hue-rotate invert opacity saturate sepia "
    "not is where has nth-child nth-last-child nth-of-type nth-last-of-type lang dir "
    "and or media supports selector";

static bool is_name_character(char c)
{
    return isalnum((unsigned char)c) || c == '-' || c == '_' || (c & 0x80);
}

static struct slice last_name(struct slice text)
{
    size_t size = 0;
    while (size < LESSER(text.size, MAX_FUNCTION_NAME) &&
           is_name_character(text.data[text.size - 1 - size]))
        size++;
    return (struct slice){size ? text.data + text.size - size : "", size};
}

static struct slice take_name(struct slice *from)
{
    size_t size = 0;
    struct slice name;
    while (size < from->size && is_name_character(from->data[size]))
        size++;
    slice_take(from, size, &name);
    return name;
}

bool css_ends_in_static_function(struct slice text)
{
    struct slice name = last_name(text);
    return !name.size || slice_is_among(name, FUNCTIONS);
}

bool css_is_embedded_image(struct slice url)
{
    return slice_starts_with(url, "data:image/");
}

/* Of what a style element has, < could end it, and in SVG & begins a character reference. */
static bool copy_string(struct slice *from, char quote, struct buffer *out)
{
    struct slice text;
    if (!from->size || !memchr(from->data, quote, from->size))
        return false;
    slice_take_until(from, quote, &text);
    buffer_printf(out, "%c", quote);
    for (size_t i = 0; i < text.size; i++)
        buffer_printf(out, strchr("<&", text.data[i]) ? "\\%x " : "%c", text.data[i]);
    buffer_printf(out, "%c", quote);
    return !slice_has_any(text, "\n\r\f") && (!text.size || text.data[text.size - 1] != '\\');
}

/* `from` starts after "url(". */
static bool copy_url(struct slice *from, const char *scope, struct buffer *out)
{
    struct slice url;
    if (!slice_take_until(from, ')', &url))
        return false;
    url = slice_trim(url, SPACES);
    if (url.size >= 2 && strchr("\"'", url.data[0]) && url.data[url.size - 1] == url.data[0])
        url = (struct slice){url.data + 1, url.size - 2};
    bool is_local = slice_starts_with(url, "#");
    buffer_printf(out, "(%.*s%s%s)", SLICE_ARGS(url), is_local ? "-" : "", is_local ? scope : "");
    return (is_local || css_is_embedded_image(url)) && !slice_has_any(url, SPACES "\"'(\\<&");
}

static void skip_comment(struct slice *from)
{
    const char *end = memmem(from->data, from->size, "*/", 2);
    struct slice comment;
    slice_take(from, end ? (size_t)(end + 2 - from->data) : from->size, &comment);
}

/* Closes brackets only in order, so that the browser and this agree on where a block ends. */
static bool track_bracket(char c, struct buffer *open)
{
    struct slice all = buffer_slice(open);
    if (c == '(' || c == '[')
        buffer_append(open, c == '(' ? SLICE(")") : SLICE("]"));
    if (c != ')' && c != ']')
        return true;
    bool matches = all.size && all.data[all.size - 1] == c;
    open->end -= matches;
    return matches;
}

/* Copies up to one of `ends` outside of brackets, and drops comments. */
static bool copy_until(struct slice *from, const char *ends, const char *scope, struct buffer *out)
{
    AUTO_BUFFER open = {0};
    for (struct slice next; from->size;) {
        char c = from->data[0];
        if (!buffer_size(&open) && c && strchr(ends, c))
            break;
        bool is_fit = true;
        if (slice_skip(from, "/*")) {
            skip_comment(from);
            buffer_append(out, SLICE(" "));
            continue;
        }
        slice_take(from, 1, &next);
        if (c == '"' || c == '\'') {
            is_fit = copy_string(from, c, out);
        } else if (c == '(' && slice_is_among(last_name(buffer_slice(out)), "url")) {
            /* After # or @ it is no URL to the browser, which would see strings and brackets. */
            size_t start = buffer_size(out) - strlen("url");
            is_fit = (!start || strchr(SPACES ":,", buffer_slice(out).data[start - 1])) &&
                     copy_url(from, scope, out);
        } else {
            is_fit = !strchr("\\<{}", c) && track_bracket(c, &open) &&
                     (c != '(' || css_ends_in_static_function(buffer_slice(out))) &&
                     (c != '&' || !from->size || strchr(SPACES ".:[>+~", from->data[0]));
            buffer_append(out, next);
        }
        if (!is_fit)
            return false;
    }
    return !buffer_size(&open);
}

bool css_sanitize_declarations(struct slice text, const char *scope, struct buffer *out)
{
    return copy_until(&text, "", scope, out);
}

/* What a selector matches lies within the scope, or is nested in a rule for which that holds. */
static bool append_selector(struct slice selector, const char *scope, bool is_nested,
                            struct buffer *out)
{
    selector = slice_trim(selector, SPACES);
    if (!selector.size || (!is_nested && strchr("+~|", selector.data[0])))
        return false;
    if (is_nested && slice_skip(&selector, "&"))
        buffer_append(out, SLICE("&"));
    if (!is_nested)
        buffer_printf(out, ":where(.redoubt-%s) ", scope);
    struct slice rest = selector;
    if (slice_skip(&rest, ":root") || slice_is_among(take_name(&rest), "html body")) {
        buffer_append(out, SLICE(CSS_BODY));
        selector = rest;
    }
    bool is_in_test = false;
    for (struct slice next; slice_take(&selector, 1, &next);) {
        buffer_append(out, next);
        is_in_test = *next.data == '[' || (is_in_test && *next.data != ']');
        if (*next.data == '&')
            return false;
        if (*next.data == '#' && !is_in_test) {
            buffer_append(out, take_name(&selector));
            buffer_printf(out, "-%s", scope);
        }
    }
    return true;
}

static bool append_selectors(struct slice list, const char *scope, bool is_nested,
                             struct buffer *out)
{
    for (;;) {
        AUTO_BUFFER selector = {0};
        if (!copy_until(&list, ",", scope, &selector) ||
            !append_selector(buffer_slice(&selector), scope, is_nested, out))
            return false;
        if (!slice_skip(&list, ","))
            return true;
        buffer_append(out, SLICE(","));
    }
}

static bool copy_rules(struct slice *from, const char *scope, unsigned depth, bool is_nested,
                       struct buffer *out)
{
    while (from->size && !slice_skip(from, "}")) {
        AUTO_BUFFER copied = {0};
        if (!copy_until(from, "{};", scope, &copied))
            return false;
        struct slice head = slice_trim(buffer_slice(&copied), SPACES);
        struct slice rest = head;
        bool is_at_rule = slice_skip(&rest, "@");
        if (is_at_rule && !slice_is_among(take_name(&rest), "media supports"))
            return false;
        if (!slice_skip(from, "{")) {
            slice_skip(from, ";");
            if (is_nested && head.size)
                buffer_printf(out, "%.*s;", SLICE_ARGS(head));
            continue;
        }
        if (is_at_rule)
            buffer_append(out, head);
        else if (!append_selectors(head, scope, is_nested, out))
            return false;
        buffer_append(out, SLICE("{"));
        if (depth == MAX_DEPTH ||
            !copy_rules(from, scope, depth + 1, is_nested || !is_at_rule, out))
            return false;
        buffer_append(out, SLICE("}"));
    }
    return true;
}

bool css_sanitize_sheet(struct slice sheet, const char *scope, struct buffer *out)
{
    while (sheet.size)
        if (!copy_rules(&sheet, scope, 0, false, out))
            return false;
    return true;
}
