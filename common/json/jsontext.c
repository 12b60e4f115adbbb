#include "common/json/jsontext.h"

#include "common/utf8.h"

#include <ctype.h>

struct scanner {
    struct slice text;
    size_t at;
    enum jsontext_leniency leniency;
    const char *wanted_key; /* a member of the outermost object to look for, or NULL */
    struct slice found;
    bool is_too_deep;
};

static bool scan_value(struct scanner *scanner, unsigned depth);

static int peek(const struct scanner *scanner)
{
    return scanner->at < scanner->text.size ? (unsigned char)scanner->text.data[scanner->at] : -1;
}

static struct slice rest(const struct scanner *scanner)
{
    return (struct slice){scanner->text.data + scanner->at, scanner->text.size - scanner->at};
}

static struct slice since(const struct scanner *scanner, size_t start)
{
    return (struct slice){scanner->text.data + start, scanner->at - start};
}

static bool accept(struct scanner *scanner, int byte)
{
    if (peek(scanner) != byte)
        return false;
    scanner->at++;
    return true;
}

static bool accept_any(struct scanner *scanner, const char *bytes)
{
    for (; *bytes; bytes++)
        if (accept(scanner, *bytes))
            return true;
    return false;
}

static bool accept_word(struct scanner *scanner, const char *word)
{
    if (!slice_starts_with(rest(scanner), word))
        return false;
    scanner->at += strlen(word);
    return true;
}

static void skip_space(struct scanner *scanner)
{
    while (peek(scanner) <= ' ' && accept_any(scanner, " \n\r\t"))
        continue;
}

static bool is_plain(unsigned char byte)
{
    return byte >= ' ' && byte < 0x80 && byte != '"' && byte != '\\';
}

/* How many leading bytes need no attention in a string. Eight at a time, for base64 images. */
static size_t plain_size(struct slice bytes)
{
    const uint64_t ones = 0x0101010101010101;
    size_t at = 0;
    for (uint64_t word; at + sizeof word <= bytes.size; at += sizeof word) {
        memcpy(&word, bytes.data + at, sizeof word);
        uint64_t below_space = word - ones * ' ';
        uint64_t quote = (word ^ (ones * '"')) - ones;
        uint64_t backslash = (word ^ (ones * '\\')) - ones;
        if ((word | below_space | quote | backslash) & (ones * 0x80))
            break;
    }
    while (at < bytes.size && is_plain((unsigned char)bytes.data[at]))
        at++;
    return at;
}

static bool scan_escape(struct scanner *scanner)
{
    if (!accept(scanner, 'u'))
        return accept_any(scanner, "n\"\\/bfrt");
    for (int i = 0; i < 4; i++, scanner->at++)
        if (!isxdigit(peek(scanner)))
            return false;
    return true;
}

static bool scan_non_ascii(struct scanner *scanner)
{
    if (peek(scanner) < 0x80)
        return false;
    int size = scanner->leniency & JSONTEXT_ANY_BYTES ? 1 : utf8_character_size(rest(scanner));
    if (size <= 0)
        return false;
    scanner->at += (size_t)size;
    return true;
}

static bool scan_string(struct scanner *scanner)
{
    if (!accept(scanner, '"'))
        return false;
    for (;;) {
        scanner->at += plain_size(rest(scanner));
        if (accept(scanner, '"'))
            return true;
        if (!(accept(scanner, '\\') ? scan_escape(scanner) : scan_non_ascii(scanner)))
            return false;
    }
}

static bool scan_digits(struct scanner *scanner)
{
    size_t start = scanner->at;
    while (isdigit(peek(scanner)))
        scanner->at++;
    return scanner->at > start;
}

static bool scan_number(struct scanner *scanner)
{
    bool non_finite = scanner->leniency & JSONTEXT_NON_FINITE;
    if (non_finite && accept_word(scanner, "NaN"))
        return true;
    accept(scanner, '-');
    if (non_finite && accept_word(scanner, "Infinity"))
        return true;
    if (!accept(scanner, '0') && !scan_digits(scanner))
        return false;
    if (accept(scanner, '.') && !scan_digits(scanner))
        return false;
    if (!accept_any(scanner, "eE"))
        return true;
    accept_any(scanner, "+-");
    return scan_digits(scanner);
}

static bool scan_member(struct scanner *scanner, unsigned depth)
{
    size_t start = scanner->at;
    if (!scan_string(scanner))
        return false;
    struct slice key = jsontext_unquoted(since(scanner, start));
    skip_space(scanner);
    if (!accept(scanner, ':'))
        return false;
    skip_space(scanner);
    start = scanner->at;
    if (!scan_value(scanner, depth))
        return false;
    if (depth == 1 && scanner->wanted_key && slice_equals(key, scanner->wanted_key))
        scanner->found = since(scanner, start);
    return true;
}

/* The items of an array or object, after its opening bracket. */
static bool scan_items(struct scanner *scanner, unsigned depth, char closer)
{
    if ((scanner->is_too_deep = depth > JSONTEXT_MAX_DEPTH))
        return false;
    skip_space(scanner);
    if (accept(scanner, closer))
        return true;
    do {
        skip_space(scanner);
        if (!(closer == '}' ? scan_member(scanner, depth) : scan_value(scanner, depth)))
            return false;
        skip_space(scanner);
    } while (accept(scanner, ','));
    return accept(scanner, closer);
}

static bool scan_value(struct scanner *scanner, unsigned depth)
{
    switch (peek(scanner)) {
    case '"':
        return scan_string(scanner);
    case '{':
        return accept(scanner, '{') && scan_items(scanner, depth + 1, '}');
    case '[':
        return accept(scanner, '[') && scan_items(scanner, depth + 1, ']');
    case 't':
        return accept_word(scanner, "true");
    case 'f':
        return accept_word(scanner, "false");
    case 'n':
        return accept_word(scanner, "null");
    default:
        return scan_number(scanner);
    }
}

static bool scan_object(struct scanner *scanner)
{
    skip_space(scanner);
    if (peek(scanner) != '{' || !scan_value(scanner, 0))
        return false;
    skip_space(scanner);
    return scanner->at == scanner->text.size;
}

bool jsontext_is_object(struct slice text, enum jsontext_leniency leniency)
{
    struct scanner scanner = {.text = text, .leniency = leniency};
    return scan_object(&scanner);
}

struct jsontext_fault jsontext_find_fault(struct slice text, enum jsontext_leniency leniency)
{
    struct scanner scanner = {.text = text, .leniency = leniency};
    skip_space(&scanner);
    bool is_value = scan_value(&scanner, 0);
    if (is_value)
        skip_space(&scanner);
    return (struct jsontext_fault){is_value, scanner.is_too_deep, scanner.at};
}

struct slice jsontext_member(struct slice object, const char *key)
{
    struct scanner scanner = {
        .text = object, .leniency = JSONTEXT_LENIENT, .wanted_key = key, .found = SLICE("")};
    return scan_object(&scanner) ? scanner.found : SLICE("");
}

struct slice jsontext_inside(struct slice value)
{
    struct scanner scanner = {.text = value, .leniency = JSONTEXT_LENIENT};
    skip_space(&scanner);
    size_t start = scanner.at + 1;
    if ((peek(&scanner) != '[' && peek(&scanner) != '{') || !scan_value(&scanner, 0))
        return SLICE("");
    return (struct slice){value.data + start, scanner.at - start - 1};
}

/* And the separator after it, if that is there. */
static bool take_value(struct slice *inside, char separator, struct slice *value)
{
    struct scanner scanner = {.text = *inside, .leniency = JSONTEXT_LENIENT};
    struct slice taken;
    skip_space(&scanner);
    size_t start = scanner.at;
    if (!scan_value(&scanner, 0))
        return false;
    *value = since(&scanner, start);
    skip_space(&scanner);
    accept(&scanner, separator);
    return slice_take(inside, scanner.at, &taken);
}

bool jsontext_take_item(struct slice *inside, struct slice *value)
{
    return take_value(inside, ',', value);
}

bool jsontext_take_member(struct slice *inside, struct slice *key, struct slice *value)
{
    return take_value(inside, ':', key) && take_value(inside, ',', value);
}

bool jsontext_opens_object(struct slice value)
{
    return slice_starts_with(value, "{");
}

bool jsontext_opens_array(struct slice value)
{
    return slice_starts_with(value, "[");
}

bool jsontext_is_string(struct slice value)
{
    return value.size >= 2 && value.data[0] == '"';
}

bool jsontext_is_blank_string(struct slice value)
{
    struct scanner scanner = {.text = jsontext_unquoted(value)};
    while (peek(&scanner) >= 0)
        if (!accept(&scanner, ' ') && !(accept(&scanner, '\\') && accept_any(&scanner, "nrtf")))
            return false;
    return true;
}

bool jsontext_bool(struct slice value, bool otherwise)
{
    return slice_equals(value, "true") || (otherwise && !slice_equals(value, "false"));
}

struct slice jsontext_unquoted(struct slice value)
{
    return jsontext_is_string(value) ? (struct slice){value.data + 1, value.size - 2} : SLICE("");
}

uint64_t jsontext_count(struct slice value, uint64_t otherwise)
{
    uint64_t count = 0;
    for (size_t i = 0; i < value.size; i++) {
        if (!isdigit((unsigned char)value.data[i]) || count > UINT64_MAX / 10 - 1)
            return otherwise;
        count = 10 * count + (uint64_t)(value.data[i] - '0');
    }
    return value.size ? count : otherwise;
}

/* Moves the four digits of a \u. */
static uint32_t take_unit(struct slice *text)
{
    struct slice digits;
    char copy[5] = "fffd";
    if (slice_take(text, 4, &digits))
        memcpy(copy, digits.data, digits.size);
    return (uint32_t)strtoul(copy, NULL, 16);
}

static uint32_t take_code_point(struct slice *text)
{
    uint32_t high = take_unit(text);
    struct slice rest = *text;
    if (high >> 10 == 0xd800 >> 10 && slice_skip(&rest, "\\u")) {
        uint32_t low = take_unit(&rest);
        if (low >> 10 == 0xdc00 >> 10) {
            *text = rest;
            return 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff));
        }
    }
    return high >> 11 == 0xd800 >> 11 ? 0xfffd : high;
}

void jsontext_append_decoded(struct buffer *out, struct slice value)
{
    static const char letters[] = "bfnrt";
    struct slice text = jsontext_unquoted(value);
    for (struct slice run, escape; slice_take_until(&text, '\\', &run);) {
        buffer_append(out, run);
        if (!slice_take(&text, 1, &escape))
            return;
        const char *letter = memchr(letters, escape.data[0], sizeof letters - 1);
        if (escape.data[0] == 'u')
            utf8_append_code_point(out, take_code_point(&text));
        else
            buffer_append(out,
                          letter ? (struct slice){&"\b\f\n\r\t"[letter - letters], 1} : escape);
    }
}

/* Appends the character that `bytes` starts with, which is not plain. Returns its size. */
static size_t append_special(struct buffer *out, struct slice bytes)
{
    int size = utf8_character_size(bytes);
    char byte = bytes.data[0];
    if (size > 1)
        buffer_append(out, slice_head(bytes, (size_t)size));
    else if (size <= 0)
        buffer_append(out, SLICE("\\ufffd"));
    else if (byte == '\n')
        buffer_append(out, SLICE("\\n"));
    else if (byte == '"' || byte == '\\')
        buffer_append(out, (struct slice){(char[]){'\\', byte}, 2});
    else
        buffer_printf(out, "\\u%04x", (unsigned)byte);
    return size > 1 ? (size_t)size : 1;
}

void jsontext_append_changed(struct buffer *out, struct slice json,
                             void (*change)(const void *context, struct slice text,
                                            struct buffer *out),
                             const void *context)
{
    /* Outside of strings, JSON has no quote and no backslash. */
    for (struct slice piece; json.size;) {
        size_t size = 1;
        while (size < json.size && json.data[size] != '"')
            size += json.data[size] == '\\' ? 2 : 1;
        bool is_string = json.data[0] == '"';
        slice_take(&json, LESSER(size + is_string, json.size), &piece);
        if (!is_string) {
            buffer_append(out, piece);
            continue;
        }
        AUTO_BUFFER changed = {0};
        AUTO_BUFFER text = jsontext_decode(piece);
        change(context, buffer_slice(&text), &changed);
        jsontext_append_string(out, buffer_slice(&changed));
    }
}

void jsontext_append_separator(struct buffer *out)
{
    struct slice text = buffer_slice(out);
    if (text.size && !strchr("[{", text.data[text.size - 1]))
        buffer_append(out, SLICE(","));
}

void jsontext_append_key(struct buffer *out, struct slice key)
{
    jsontext_append_separator(out);
    buffer_printf(out, "\"%.*s\":", SLICE_ARGS(key));
}

void jsontext_append_string(struct buffer *out, struct slice bytes)
{
    buffer_append(out, SLICE("\""));
    for (struct slice run; bytes.size && slice_take(&bytes, plain_size(bytes), &run);) {
        buffer_append(out, run);
        if (bytes.size)
            slice_take(&bytes, append_special(out, bytes), &run);
    }
    buffer_append(out, SLICE("\""));
}

struct buffer jsontext_decode(struct slice value)
{
    struct buffer text = {0};
    jsontext_append_decoded(&text, value);
    return text;
}
