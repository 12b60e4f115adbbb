#include "sandbox/markup/markdown.h"

#include <cmark-gfm-core-extensions.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

bool markdown_may_have_markup(struct slice text)
{
    /* JupyterLab puts @@N@@ in the place of each formula while it parses. */
    static const char *const signs[] = {"](", "]:", "://",   "www.",   "WWW.",
                                        "@@", "&#", "&bsol", "mermaid"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (slice_contains(text, signs[i]))
            return true;
    for (size_t i = 0; i + 1 < text.size; i++)
        if (text.data[i] == '<' &&
            (isalpha((unsigned char)text.data[i + 1]) || strchr("/!?", text.data[i + 1])))
            return true;
    return false;
}

/* The size of what `text` starts with, from an opening of that size to `closing`; else 0. */
static size_t measure_span(struct slice text, size_t opening, struct slice closing, bool is_inline)
{
    const char *end = memmem(text.data + opening, text.size - opening, closing.data, closing.size);
    size_t size = end ? (size_t)(end - text.data) + closing.size : 0;
    return is_inline && slice_contains(slice_head(text, size), "\n\n") ? 0 : size;
}

static size_t measure_formula(struct slice text)
{
    struct slice rest = text;
    struct slice name;
    if (slice_skip(&rest, "\\begin{") && slice_take_until(&rest, '}', &name)) {
        AUTO_FREE char *end = alloc_format("\\end{%.*s}", SLICE_ARGS(slice_head(name, KIB)));
        return measure_span(text, 1, slice_of(end), true);
    }
    size_t dollars = slice_starts_with(text, "$$") ? 2 : slice_starts_with(text, "$");
    return dollars ? measure_span(text, dollars, slice_head(text, dollars), true) : 0;
}

/* That of code between backticks, of an escape, or else of one byte. */
static size_t measure_other(struct slice text)
{
    size_t ticks = 0;
    while (ticks < text.size && text.data[ticks] == '`')
        ticks++;
    if (!ticks)
        return text.data[0] == '\\' && text.size > 1 ? 2 : 1;
    return GREATER(measure_span(text, ticks, slice_head(text, ticks), ticks < 3), ticks);
}

/* Or the parser would take a formula's stars and backslashes for its own. */
static void escape_formulas(struct slice text, struct buffer *out)
{
    for (struct slice span, next; text.size;) {
        size_t formula = measure_formula(text);
        slice_take(&text, formula ? formula : measure_other(text), &span);
        while (formula && slice_take(&span, 1, &next))
            buffer_printf(out, ispunct((unsigned char)*next.data) ? "\\%c" : "%c", *next.data);
        buffer_append(out, span);
    }
}

void markdown_append_html(struct slice text, struct buffer *out)
{
    static const char *const extensions[] = {"table", "strikethrough", "tasklist", "autolink"};
    AUTO_BUFFER struct buffer source = {0};
    escape_formulas(text, &source);
    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new(CMARK_OPT_UNSAFE);
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension(extensions[i]));
    cmark_parser_feed(parser, buffer_string(&source), buffer_size(&source));
    cmark_node *document = cmark_parser_finish(parser);
    AUTO_FREE char *html =
        cmark_render_html(document, CMARK_OPT_UNSAFE, cmark_parser_get_syntax_extensions(parser));
    buffer_append(out, slice_of(html));
    cmark_node_free(document);
    cmark_parser_free(parser);
}
