#include "sandbox/markup/markdown.h"

#include "common/strlist.h"

#include <cmark-gfm-core-extensions.h>
#include <ctype.h>

#define MAX_FORMULA_SIZE (16 * KIB)
#define MAX_OPENING_SIZE 40
#define MARK "redoubtformula"

bool markdown_may_have_markup(struct slice text)
{
    /* JupyterLab puts @@N@@ in the place of each formula while it parses. */
    static const char *const signs[] = {"](",    "]:",      "://",    "www.",    "WWW.",
                                        "@@",    "&#",      "&bsol",  "&dollar", "&lpar",
                                        "&lsqb", "&lbrack", "mermaid"};
    if (slice_contains_one_of(text, signs, COUNT_OF(signs)))
        return true;
    for (size_t i = 0; i + 1 < text.size; i++)
        if (text.data[i] == '<' &&
            (isalpha((unsigned char)text.data[i + 1]) || strchr("/!?", text.data[i + 1])))
            return true;
    return false;
}

/* That of the formula that `text` starts with, or 0. */
static size_t measure_formula(struct slice text)
{
    text = slice_head(text, MAX_FORMULA_SIZE);
    struct slice rest = slice_head(text, MAX_OPENING_SIZE);
    struct slice name;
    AUTO_FREE char *closing = NULL;
    if (slice_skip(&rest, "\\begin{") && slice_take_until(&rest, '}', &name) && rest.size)
        closing = alloc_format("\\end{%.*s}", SLICE_ARGS(name));
    else if (*text.data == '$')
        closing = alloc_string(slice_starts_with(text, "$$") ? "$$" : "$");
    size_t opening = closing && !strcmp(closing, "$$") ? 2 : 1;
    const char *end =
        closing ? memmem(text.data + opening, text.size - opening, closing, strlen(closing)) : NULL;
    struct slice formula = slice_head(text, end ? (size_t)(end - text.data) + strlen(closing) : 0);
    bool is_broken = slice_has_any(formula, "`") ||
                     slice_contains(formula, end && !strcmp(closing, "$") ? "\n" : "\n\n");
    return is_broken ? 0 : formula.size;
}

/* Or the parser would take their stars and backslashes for its own. */
static void take_out_formulas(struct slice text, struct strlist *formulas, struct buffer *out)
{
    bool can_mark = !slice_contains(text, MARK);
    for (struct slice span; text.size;) {
        size_t formula = can_mark ? measure_formula(text) : 0;
        slice_take(&text, formula ? formula : LESSER(text.size, *text.data == '\\' ? 2 : 1), &span);
        if (!formula) {
            buffer_append(out, span);
            continue;
        }
        buffer_printf(out, MARK "%zux", formulas->count);
        strlist_adopt(formulas, slice_copy(span));
    }
}

static void put_formulas_back(const char *html, const struct strlist *formulas, struct buffer *out)
{
    for (const char *mark; formulas->count && (mark = strstr(html, MARK));) {
        char *end;
        size_t index = strtoul(mark + strlen(MARK), &end, 10);
        buffer_append(out, (struct slice){html, (size_t)(mark - html)});
        buffer_append_xml(out, slice_of(index < formulas->count ? formulas->items[index] : ""));
        html = end + (*end == 'x');
    }
    buffer_append(out, slice_of(html));
}

void markdown_append_html(struct slice text, struct buffer *out)
{
    static const char *const extensions[] = {"table", "strikethrough", "tasklist", "autolink"};
    AUTO_BUFFER source = {0};
    AUTO_STRLIST formulas = {0};
    take_out_formulas(text, &formulas, &source);
    cmark_gfm_core_extensions_ensure_registered();
    cmark_parser *parser = cmark_parser_new(CMARK_OPT_UNSAFE | CMARK_OPT_FOOTNOTES);
    for (size_t i = 0; i < COUNT_OF(extensions); i++)
        cmark_parser_attach_syntax_extension(parser, cmark_find_syntax_extension(extensions[i]));
    cmark_parser_feed(parser, buffer_string(&source), buffer_size(&source));
    cmark_node *document = cmark_parser_finish(parser);
    AUTO_FREE char *html =
        cmark_render_html(document, CMARK_OPT_UNSAFE, cmark_parser_get_syntax_extensions(parser));
    put_formulas_back(html, &formulas, out);
    cmark_node_free(document);
    cmark_parser_free(parser);
}
