#include "kernel/notebook/diagnosis.h"

#include "common/json/jsontext.h"

#include <ctype.h>
#include <float.h>
#include <jansson.h>
#include <string.h>

static const struct {
    const char *start, *cause;
} OTHER_FILES[] = {
    {"\xff\xfe", "it is in UTF-16, and a notebook has to be in UTF-8"},
    {"\xfe\xff", "it is in UTF-16, and a notebook has to be in UTF-8"},
    {"version https://git-lfs", "it is a pointer of Git LFS; `git lfs pull` fetches the notebook"},
    {"<!DOCTYPE", "it is a web page, and not the notebook that the page shows"},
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

/* These two keep jansson from blaming what Python writes, and a notebook may have. */
static void shorten_integers(char *text, size_t size)
{
    for (size_t i = 0, digits = 0; i < size; i++) {
        digits = isdigit((unsigned char)text[i]) ? digits + 1 : 0;
        if (digits > DBL_MAX_10_EXP)
            text[i] = ' ';
    }
}

static void make_finite(char *text, size_t size, const char *word)
{
    for (char *at = text; (at = memmem(at, size - (size_t)(at - text), word, strlen(word)));)
        memset(at, '1', strlen(word));
}

static bool ends_in_bracket(struct slice text)
{
    text = slice_trim(text, " \t\r\n");
    return text.size && strchr("]}", text.data[text.size - 1]);
}

static int explain_syntax(struct slice text, struct error *error)
{
    AUTO_FREE char *copy = memcpy(alloc_resize(NULL, text.size, 1), text.data, text.size);
    shorten_integers(copy, text.size);
    make_finite(copy, text.size, "NaN");
    make_finite(copy, text.size, "Infinity");
    json_error_t fault;
    json_auto_t *tree =
        json_loadb(copy, text.size, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &fault);
    if (json_is_array(tree))
        return error_set(error, "it is a JSON list, and a notebook is an object");
    if (tree || json_error_code(&fault) == json_error_stack_overflow)
        return error_set(error, "its JSON is nested more than %d levels deep", JSONTEXT_MAX_DEPTH);
    if (json_error_code(&fault) == json_error_premature_end_of_input ||
        (text.data[0] == '{' && (size_t)fault.position + 1 >= text.size && !ends_in_bracket(text)))
        return error_set(error, "it is truncated: its JSON breaks off in line %d", fault.line);
    if (json_error_code(&fault) == json_error_invalid_utf8)
        return error_set(error, "line %d is not UTF-8, as a notebook has to be", fault.line);
    return error_set(error, "it is not valid JSON: line %d, column %d: %s", fault.line,
                     fault.column, fault.text);
}

int diagnosis_explain(struct slice text, struct error *error)
{
    size_t conflict = find_conflict(text);
    if (!text.size)
        return error_set(error, "it is empty");
    for (size_t i = 0; i < COUNT_OF(OTHER_FILES); i++)
        if (slice_starts_with(text, OTHER_FILES[i].start))
            return error_set(error, "%s", OTHER_FILES[i].cause);
    if (!conflict)
        return explain_syntax(text, error);
    error_set(error, "it has a merge conflict marker in line %zu", conflict);
    return error_advise(error, "Resolve the conflict first.");
}
