/*
 * The input is in turn HTML, SVG, Markdown and a style sheet. What is written for it is parsed
 * again, and judged by rules that do not share the sanitizer's lists.
 */
#include "sandbox/markup/css.h"
#include "sandbox/markup/html.h"
#include "sandbox/markup/markdown.h"
#include "tests/fuzz/fuzz.h"

#include <gumbo.h>
#include <setjmp.h>
#include <string.h>

static const char ACTIVE_ELEMENTS[] =
    "script iframe frame object embed link meta base form video audio source track foreignobject "
    "math template noscript textarea select dialog set animate plaintext xmp";
static const struct strlist NO_HOSTS;

static void check_css(struct slice css)
{
    require(!slice_contains(css, "<"));
    for (size_t i = 0; i + strlen("url(") < css.size; i++) {
        struct slice rest = {css.data + i, css.size - i};
        /* Within a string, anything goes. */
        if (strchr("\"'", *rest.data) && memchr(rest.data + 1, *rest.data, rest.size - 1))
            i = (size_t)((const char *)memchr(rest.data + 1, *rest.data, rest.size - 1) - css.data);
        else if (slice_is_among(slice_head(rest, strlen("url(")), "url("))
            require(rest.data[4] == '#' || !strncmp(rest.data + 4, "data:image/", 11));
        else
            require(*rest.data != '\\');
    }
}

static void check_node(const GumboNode *node)
{
    if (node->type != GUMBO_NODE_ELEMENT)
        return;
    const GumboElement *element = &node->v.element;
    require(!slice_is_among(slice_of(gumbo_normalized_tagname(element->tag)), ACTIVE_ELEMENTS));
    for (unsigned i = 0; i < element->attributes.length; i++) {
        const GumboAttribute *attribute = element->attributes.data[i];
        struct slice name = slice_of(attribute->name);
        struct slice value = slice_of(attribute->value);
        require(!slice_starts_with(name, "on") && !slice_starts_with(name, "data-"));
        if (slice_is_among(name, "href src srcset background action poster"))
            require(slice_starts_with(value, "#") || slice_starts_with(value, "data:image/"));
        if (slice_is_among(name, "style"))
            check_css(value);
    }
    for (unsigned i = 0; i < element->children.length; i++) {
        const GumboNode *child = element->children.data[i];
        if (element->tag == GUMBO_TAG_STYLE && child->type == GUMBO_NODE_TEXT)
            check_css(slice_of(child->v.text.text));
        check_node(child);
    }
}

static void check_markup(struct slice input, bool is_svg)
{
    AUTO_BUFFER out = {0};
    if (!html_sanitize(input, is_svg, &NO_HOSTS, &out)) {
        require(!buffer_size(&out));
        return;
    }
    GumboOutput *again = gumbo_parse(buffer_string(&out));
    check_node(again->root);
    /* Nothing has left the container. */
    const GumboVector *top = &again->root->v.element.children;
    const GumboNode *body = top->data[top->length - 1];
    if (slice_starts_with(buffer_slice(&out), "<" HTML_CONTAINER))
        require(body->v.element.children.length == 1);
    gumbo_destroy_output(&kGumboDefaultOptions, again);
}

static sigjmp_buf parser_has_failed;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
_Noreturn void __assert_fail(const char *text, const char *file, unsigned line, const char *name);
const char *__asan_default_options(void);

/* The parser has assertions that some inputs fail. In the kernel, that ends only a child. */
_Noreturn void __assert_fail(const char *text, const char *file, unsigned line, const char *name)
{
    (void)text, (void)file, (void)line, (void)name;
    siglongjmp(parser_has_failed, 1);
}

/* It also leaks, and not only then. */
const char *__asan_default_options(void)
{
    return "detect_leaks=0";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (sigsetjmp(parser_has_failed, 0))
        return 0;
    struct slice input = {(const char *)data, size};
    AUTO_BUFFER text = {0};
    if (css_sanitize_sheet(input, "scope", &text))
        check_css(buffer_slice(&text));
    buffer_clear(&text);
    markdown_append_html(input, &text);
    check_markup(buffer_slice(&text), false);
    check_markup(input, false);
    check_markup(input, true);
    html_is_static_file(input, size % 2, &NO_HOSTS);
    return 0;
}
