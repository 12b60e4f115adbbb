#include "kernel/notebook/parameters.h"

#include "common/json/json_edit.h"
#include "common/json/jsontext.h"
#include "common/utf8.h"

#include <regex.h>

/* What Python's int() and float() accept. */
#define DIGITS "[0-9](_?[0-9])*"
#define NUMBER(form) "^[[:space:]]*[-+]?(" form ")[[:space:]]*$"
#define INTEGER NUMBER(DIGITS)
#define FINITE NUMBER("(" DIGITS "(\\.(" DIGITS ")?)?|\\." DIGITS ")(e[-+]?" DIGITS ")?")
#define NON_FINITE NUMBER("nan|inf|infinity")

#define NAME "^[a-z_\x80-\xff][a-z0-9_\x80-\xff]*$"
#define CONSTANT "True|False|None"
#define KEYWORD                                                                                    \
    "^(" CONSTANT "|and|as|assert|async|await|break|class|continue|def|del|elif|else|except|"      \
    "finally|for|from|global|if|import|in|is|lambda|nonlocal|not|or|pass|raise|return|try|while|"  \
    "with|yield)$"

static bool matches(const char *text, const char *pattern, int flags)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB | flags) != 0)
        return false;
    bool found = regexec(&compiled, text, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

static bool is_utf8(const char *text)
{
    AUTO_BUFFER repaired = {0};
    utf8_append_repaired(&repaired, slice_of(text));
    return slice_equals(buffer_slice(&repaired), text);
}

/* JSON's escapes are Python's too. IPython ends a line at three more characters than JSON does. */
static void append_string(struct buffer *out, const char *value)
{
    static const char *const breaks[][2] = {
        {"\xc2\x85", "\\x85"}, {"\xe2\x80\xa8", "\\u2028"}, {"\xe2\x80\xa9", "\\u2029"}};
    AUTO_BUFFER quoted = {0};
    jsontext_append_string(&quoted, slice_of(value));
    struct slice rest = buffer_slice(&quoted);
    for (struct slice piece; rest.size; buffer_append(out, piece)) {
        slice_take(&rest, (size_t)utf8_character_size(rest), &piece);
        for (size_t i = 0; i < COUNT_OF(breaks); i++)
            piece = slice_equals(piece, breaks[i][0]) ? slice_of(breaks[i][1]) : piece;
    }
}

static void append_value(struct buffer *out, const char *value)
{
    const char *start = value + strspn(value, " \t\n\v\f\r+");
    AUTO_FREE char *word = slice_copy((struct slice){start, strcspn(start, " \t\n\v\f\r")});
    const char *digits = word + strspn(word, "-0_"); /* a literal has no leading zeros */
    if (matches(value, INTEGER, 0))
        buffer_printf(out, "%s%s", word[0] == '-' ? "-" : "", *digits ? digits : "0");
    else if (matches(value, "^(" CONSTANT ")$", 0) || matches(value, FINITE, REG_ICASE))
        buffer_printf(out, "%s", word);
    else if (matches(value, NON_FINITE, REG_ICASE))
        buffer_printf(out, "float(\"%s\")", word);
    else
        append_string(out, value);
}

int parameters_append(struct buffer *source, const char *name, const char *value, bool raw,
                      struct error *error)
{
    if (!is_utf8(name) || !is_utf8(value))
        return error_set(error, "a parameter's name or value is not UTF-8");
    if (!matches(name, NAME, REG_ICASE) || matches(name, KEYWORD, 0))
        return error_set(error, "the parameter '%s' is not a name that Python can assign to", name);
    buffer_printf(source, "%s%s = ", buffer_size(source) ? "" : "# Parameters\n", name);
    if (raw)
        append_string(source, value);
    else
        append_value(source, value);
    buffer_append(source, SLICE("\n"));
    return 0;
}

static size_t find_tag(const struct notebook *notebook, const char *tag)
{
    size_t index = 0;
    while (index < notebook->count && !notebook_has_tag(&notebook->cells[index], tag))
        index++;
    return index;
}

int parameters_inject(struct notebook *notebook, struct slice source, struct buffer *cell,
                      struct error *error)
{
    size_t index = find_tag(notebook, "injected-parameters");
    size_t defaults = find_tag(notebook, "parameters");
    if (index < notebook->count) {
        notebook_remove(notebook, index);
    } else if (defaults < notebook->count) {
        index = defaults + 1;
    } else {
        log_line("no cell has the tag 'parameters', so they are set at the top, and any cell that "
                 "assigns to them wins");
        index = 0;
    }
    buffer_append(cell, SLICE("{\"cell_type\":\"code\",\"metadata\":{\"tags\":["
                              "\"injected-parameters\"]},\"source\":"));
    json_edit_append_lines(cell, source);
    buffer_append(cell, SLICE("}"));
    return notebook_insert(notebook, index, buffer_slice(cell), error);
}
