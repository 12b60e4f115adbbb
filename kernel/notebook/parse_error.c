#include "kernel/notebook/parse_error.h"

#include "common/json/jsontext.h"
#include "common/utf8.h"

static const struct {
    const char *start, *cause;
} OTHER_FILES[] = {
    {"\xff\xfe", "it is in UTF-16, and a notebook has to be in UTF-8"},
    {"\xfe\xff", "it is in UTF-16, and a notebook has to be in UTF-8"},
    {"version https://git-lfs", "it is a pointer of Git LFS; `git lfs pull` fetches the notebook"},
    {"<", "it is a web page, and not the notebook that the page shows"},
};

/* No line of JSON can start so. Returns its number, or 0. */
static size_t find_conflict(struct slice text)
{
    size_t number = 1;
    for (struct slice line; slice_take_line(&text, &line); number++)
        if (slice_starts_with(line, "<<<<<<<") || slice_starts_with(line, "=======") ||
            slice_starts_with(line, ">>>>>>>"))
            return number;
    return 0;
}

static int explain_syntax(struct slice text, struct error *error)
{
    struct jsontext_fault fault = jsontext_find_fault(text, JSONTEXT_NON_FINITE);
    struct slice rest = {text.data + fault.offset, text.size - fault.offset};
    size_t line = 1;
    size_t column = 1;
    for (size_t i = 0; i < fault.offset; i++) {
        line += text.data[i] == '\n';
        column = text.data[i] == '\n' ? 1 : column + ((text.data[i] & 0xc0) != 0x80);
    }
    if (fault.has_value && rest.size)
        return error_set(error, "it is not valid JSON: line %zu, column %zu: more follows its end",
                         line, column);
    if (fault.has_value && jsontext_opens_array(slice_trim(text, " \t\r\n")))
        return error_set(error, "it is a JSON list, and a notebook is an object");
    if (fault.has_value)
        return error_set(error, "it is a single JSON value, and a notebook is an object");
    if (fault.is_too_deep)
        return error_set(error, "its JSON is nested more than %d levels deep", JSONTEXT_MAX_DEPTH);
    /* The last line may break off within a word or a character. */
    bool is_last_word =
        rest.size < sizeof "Infinity" && text.data[0] == '{' && !slice_contains(rest, "}");
    if (!rest.size || is_last_word)
        return error_set(error, "it is truncated: its JSON breaks off in line %zu", line);
    if (utf8_character_size(rest) <= 0)
        return error_set(error, "line %zu is not UTF-8, as a notebook has to be", line);
    AUTO_BUFFER shown = {0};
    if ((unsigned char)rest.data[0] < ' ')
        buffer_printf(&shown, rest.data[0] == '\n' ? "a line break" : "a control character");
    else
        buffer_printf(&shown, "'%.*s'", utf8_character_size(rest), rest.data);
    return error_set(error, "it is not valid JSON: line %zu, column %zu: %s cannot stand there",
                     line, column, buffer_string(&shown));
}

int parse_error_explain(struct slice text, struct error *error)
{
    size_t conflict = find_conflict(text);
    if (!text.size)
        return error_set(error, "it is empty");
    for (size_t i = 0; i < COUNT_OF(OTHER_FILES); i++)
        if (!conflict && slice_starts_with(slice_trim(text, " \t\r\n"), OTHER_FILES[i].start))
            return error_set(error, "%s", OTHER_FILES[i].cause);
    if (!conflict)
        return explain_syntax(text, error);
    error_set(error, "it has a merge conflict marker in line %zu", conflict);
    return error_advise(error, "Resolve the conflict first.");
}
