#include "sandbox/markup/html.h"

#include "common/digest.h"
#include "common/utf8.h"
#include "sandbox/markup/attributes.h"
#include "sandbox/markup/css.h"
#include "sandbox/markup/tex.h"

#include <ctype.h>

#define MAX_DEPTH 200
#define SCOPE_BYTES 8

static const char HTML_ELEMENTS[] =
    "a abbr address article aside b bdi bdo big blockquote br button caption center cite code col "
    "colgroup dd del details dfn div dl dt em fieldset figcaption figure font footer h1 h2 h3 h4 "
    "h5 h6 header hr i img input ins kbd label legend li main mark meter nav nobr ol p pre "
    "progress q rp rt ruby s samp section small span strike strong style sub summary sup table "
    "tbody td tfoot th thead time tr tt u ul var wbr";
static const char VOID_ELEMENTS[] = "br col hr img input wbr";
static const char SVG_ELEMENTS[] =
    "svg a circle clipPath defs desc ellipse g image line linearGradient marker mask path pattern "
    "polygon polyline radialGradient rect stop style symbol text textPath title tspan use";
/* Of these, only what they hold is written, as when a document is put into a page. */
static const char DOCUMENT_ELEMENTS[] = "html head body";

struct writer {
    struct attribute_context context;
    bool is_svg; /* the whole is an image, not a part of a page */
    struct buffer out;
    bool has_attributes, has_sheet;
    size_t roots; /* elements right in the body */
    /* What a file has to be judged by, since it is not written anew. */
    bool has_left_out;
    size_t start_tags;
};

static bool write_node(struct writer *self, const GumboNode *node, unsigned depth);

static bool is_text(const GumboNode *node)
{
    return node->type == GUMBO_NODE_TEXT || node->type == GUMBO_NODE_WHITESPACE ||
           node->type == GUMBO_NODE_CDATA;
}

static struct slice name_of(const GumboElement *element)
{
    GumboStringPiece name = element->original_tag;
    if (element->tag != GUMBO_TAG_UNKNOWN && element->tag_namespace == GUMBO_NAMESPACE_HTML)
        return slice_of(gumbo_normalized_tagname(element->tag));
    struct slice tag = {name.data, name.length};
    size_t size = 0;
    slice_skip(&tag, "<");
    while (size < tag.size && !slice_has_any((struct slice){tag.data + size, 1}, " \t\n\r\f/>"))
        size++;
    return slice_head(tag, size);
}

/*
 * An empty element ends any formula, and leaves the text as it is to read and to copy. But where a
 * formula plainly is, that would pair its last $ with the first of the next.
 */
static void write_text(struct writer *self, const GumboNode *node)
{
    struct slice text = slice_of(node->v.text.text);
    bool is_in_svg = node->parent->v.element.tag_namespace == GUMBO_NAMESPACE_SVG;
    struct slice gap = is_in_svg ? SLICE("<tspan></tspan>") : SLICE("<span></span>");
    struct slice stop = tex_has_delimiter(text) ? SLICE(TEX_WORD_JOINER) : gap;
    size_t start = 0;
    bool ends_in_command = false;
    for (size_t at = 0; !self->is_svg && at < text.size; at++) {
        ends_in_command =
            text.data[at] == '\\' || (ends_in_command && isalpha((unsigned char)text.data[at]));
        if (!tex_is_unknown_command(text, at))
            continue;
        buffer_append_xml(&self->out, (struct slice){text.data + start, at + 1 - start});
        buffer_append(&self->out, stop);
        start = at + 1;
    }
    buffer_append_xml(&self->out, (struct slice){text.data + start, text.size - start});
    /* Or the next text could go on with its name. */
    if (ends_in_command)
        buffer_append(&self->out, gap);
}

static bool write_sheet(struct writer *self, const GumboVector *children)
{
    AUTO_BUFFER sheet = {0};
    for (unsigned i = 0; i < children->length; i++) {
        const GumboNode *child = children->data[i];
        if (!is_text(child))
            return false;
        buffer_append(&sheet, slice_of(child->v.text.text));
    }
    self->has_sheet = true;
    size_t start = buffer_size(&self->out);
    if (!css_sanitize_sheet(buffer_slice(&sheet), self->context.scope, &self->out))
        return false;
    struct slice written = buffer_slice(&self->out);
    written = (struct slice){written.data + start, written.size - start};
    return !self->is_svg || !slice_contains(written, "&"); /* which XML would refuse */
}

static bool write_children(struct writer *self, const GumboVector *children, unsigned depth)
{
    for (unsigned i = 0; i < children->length; i++)
        if (!write_node(self, children->data[i], depth + 1))
            return false;
    return true;
}

static size_t count_equals_signs(GumboStringPiece text)
{
    size_t count = 0;
    for (size_t i = 0; i < text.length; i++)
        count += text.data[i] == '=';
    return count;
}

static bool write_attributes(struct writer *self, const GumboElement *element, struct slice name)
{
    bool is_svg = element->tag_namespace == GUMBO_NAMESPACE_SVG;
    size_t signs = 0;
    for (unsigned i = 0; i < element->attributes.length; i++) {
        const GumboAttribute *attribute = element->attributes.data[i];
        enum attribute_verdict verdict =
            attributes_append(attribute, name, is_svg, &self->context, &self->out);
        if (verdict == ATTRIBUTE_ACTIVE)
            return false;
        self->has_attributes = true;
        self->has_left_out |= verdict == ATTRIBUTE_LEFT_OUT;
        signs += 1 + count_equals_signs(attribute->original_value);
    }
    /* The tree lacks an attribute that repeats another in a different case. XML has both. */
    self->has_left_out |= count_equals_signs(element->original_tag) > signs;
    return true;
}

/* Whether it says something of the document, and shows nothing. */
static bool is_metadata(const GumboElement *element, struct slice name)
{
    if (element->tag_namespace == GUMBO_NAMESPACE_HTML)
        return element->tag == GUMBO_TAG_TITLE;
    return slice_equals(name, "metadata") || slice_starts_with(name, "rdf:") ||
           slice_starts_with(name, "dc:") || slice_starts_with(name, "cc:");
}

static bool is_harmless_meta(const GumboElement *element)
{
    const GumboAttribute *charset = gumbo_get_attribute(&element->attributes, "charset");
    return !gumbo_get_attribute(&element->attributes, "http-equiv") &&
           element->attributes.length == (charset ? 1 : 2) &&
           (charset ? slice_is_among(slice_of(charset->value), "utf-8")
                    : gumbo_get_attribute(&element->attributes, "name") &&
                          gumbo_get_attribute(&element->attributes, "content"));
}

static bool is_allowed(const struct writer *self, const GumboNode *node, struct slice name)
{
    const GumboElement *parent = &node->parent->v.element;
    bool is_in_svg = parent->tag_namespace == GUMBO_NAMESPACE_SVG;
    if (node->v.element.tag_namespace == GUMBO_NAMESPACE_HTML)
        return !self->is_svg && !is_in_svg && slice_is_among(name, HTML_ELEMENTS);
    return node->v.element.tag_namespace == GUMBO_NAMESPACE_SVG &&
           slice_is_among(name, SVG_ELEMENTS) &&
           !(is_in_svg && slice_is_among(name_of(parent), "title desc"));
}

/* Checks it like any other, for the sake of files. */
static bool pass_over(struct writer *self, const GumboElement *element, struct slice name,
                      bool with_children, unsigned depth)
{
    size_t end = self->out.end;
    bool is_static = write_attributes(self, element, name) &&
                     (!with_children || write_children(self, &element->children, depth));
    self->out.end = end;
    return is_static;
}

static bool write_element(struct writer *self, const GumboNode *node, unsigned depth)
{
    const GumboElement *element = &node->v.element;
    const GumboVector *children = &element->children;
    struct slice name = name_of(element);
    bool is_html = element->tag_namespace == GUMBO_NAMESPACE_HTML;
    self->start_tags += !(node->parse_flags & GUMBO_INSERTION_BY_PARSER);
    if (is_html && slice_is_among(name, DOCUMENT_ELEMENTS))
        return pass_over(self, element, name, false, depth) &&
               write_children(self, children, depth);
    if (is_html && element->tag == GUMBO_TAG_META)
        return !self->is_svg && is_harmless_meta(element);
    if (is_metadata(element, name))
        return pass_over(self, element, name, true, depth);
    /* Like the <NA> of a table's cell, it shows only what it holds. */
    if (is_html && element->tag == GUMBO_TAG_UNKNOWN && !self->is_svg &&
        node->parent->v.element.tag_namespace == GUMBO_NAMESPACE_HTML) {
        self->has_left_out = true;
        return pass_over(self, element, name, false, depth) &&
               write_children(self, children, depth);
    }
    if (!is_allowed(self, node, name))
        return false;
    self->roots += node->parent->v.element.tag == GUMBO_TAG_BODY;
    buffer_printf(&self->out, "<%.*s", SLICE_ARGS(name));
    if (!write_attributes(self, element, name))
        return false;
    buffer_append(&self->out, SLICE(">"));
    if (is_html && slice_is_among(name, VOID_ELEMENTS))
        return true;
    /* A parser drops the first line break there. */
    const GumboNode *first = children->length ? children->data[0] : NULL;
    if (element->tag == GUMBO_TAG_PRE && first && is_text(first) && *first->v.text.text == '\n')
        buffer_append(&self->out, SLICE("\n"));
    bool is_static = slice_is_among(name, "style") ? write_sheet(self, children)
                                                   : write_children(self, children, depth);
    buffer_printf(&self->out, "</%.*s>", SLICE_ARGS(name));
    return is_static;
}

static bool write_node(struct writer *self, const GumboNode *node, unsigned depth)
{
    if (is_text(node))
        write_text(self, node);
    return is_text(node) || node->type == GUMBO_NODE_COMMENT ||
           (node->type == GUMBO_NODE_ELEMENT && depth < MAX_DEPTH &&
            write_element(self, node, depth));
}

static bool write_document(struct writer *self, struct slice text)
{
    GumboOptions options = kGumboDefaultOptions;
    options.max_errors = 0;
    GumboOutput *output = gumbo_parse_with_options(&options, text.size ? text.data : "", text.size);
    bool is_static = write_node(self, output->root, 0);
    gumbo_destroy_output(&options, output);
    return is_static;
}

static void append_root_style(struct slice style, struct buffer *out)
{
    static const char properties[] =
        "width height max-width max-height background background-color "
        "color fill stroke font-family font-size";
    buffer_printf(out, " style=\"");
    /* A semicolon may stand in a string. */
    bool can_split = !slice_has_any(style, "&'") && !slice_contains(style, "data:");
    for (struct slice declaration, name; can_split && slice_take_until(&style, ';', &declaration);)
        if (slice_take_until(&(struct slice){declaration.data, declaration.size}, ':', &name) &&
            slice_is_among(slice_trim(name, " \n"), properties))
            buffer_printf(out, "%.*s;", SLICE_ARGS(declaration));
    buffer_printf(out, "\"");
}

/* Some clients put an image's root into the page, so it gets the scope and stays in its place. */
static bool append_image(const struct writer *self, struct buffer *out)
{
    struct slice image = slice_trim(buffer_slice(&self->out), " \t\r\n");
    struct slice tag;
    if (!slice_skip(&image, "<svg") || !slice_take_until(&image, '>', &tag))
        return false;
    buffer_printf(out, "<svg class=\"redoubt-%s\"", self->context.scope);
    struct slice name;
    struct slice value;
    while (slice_take_until(&tag, '"', &name) && slice_take_until(&tag, '"', &value))
        if (slice_is_among(slice_trim(name, " ="), "style"))
            append_root_style(value, out);
        else if (!slice_is_among(slice_trim(name, " ="), "class transform overflow"))
            buffer_printf(out, "%.*s\"%.*s\"", SLICE_ARGS(name), SLICE_ARGS(value));
    buffer_append(out, SLICE(">"));
    buffer_append(out, image);
    return true;
}

static void append_contained(const struct writer *self, struct buffer *out)
{
    bool is_contained = self->has_attributes || self->has_sheet;
    if (is_contained)
        buffer_printf(out,
                      "<" HTML_CONTAINER " class=\"redoubt-%s\" "
                      "style=\"display:block;contain:paint;overflow:auto\">",
                      self->context.scope);
    if (self->has_sheet)
        buffer_append(out, SLICE("<" CSS_BODY " style=\"display:block\">"));
    buffer_append(out, buffer_slice(&self->out));
    if (self->has_sheet)
        buffer_append(out, SLICE("</" CSS_BODY ">"));
    if (is_contained)
        buffer_append(out, SLICE("</" HTML_CONTAINER ">"));
}

bool html_sanitize(struct slice text, bool is_svg, const struct strlist *hosts, struct buffer *out)
{
    AUTO_BUFFER scope = {0};
    digest_append(&scope, text, SCOPE_BYTES);
    struct writer self = {.context = {buffer_string(&scope), hosts, text}, .is_svg = is_svg};
    bool is_static =
        write_document(&self, text) && (!is_svg || (self.roots == 1 && append_image(&self, out)));
    if (is_static && !is_svg)
        append_contained(&self, out);
    buffer_free(&self.out);
    return is_static;
}

/* XML acts on instructions and on a DTD, which an HTML parser takes for comments. */
static bool has_xml_declarations(struct slice text)
{
    slice_skip(&text, "<?xml ");
    return slice_contains(text, "<?") || slice_contains(text, "<!ENTITY") ||
           slice_contains(text, "<!ATTLIST");
}

bool html_is_static_file(struct slice text, bool is_svg, const struct strlist *hosts)
{
    struct writer self = {.context = {"", hosts, SLICE("")}, .is_svg = is_svg};
    slice_skip(&text, UTF8_BYTE_ORDER_MARK);
    /* Parsers differ on which tags they ignore, so each must be in the tree. */
    size_t start_tags = 0;
    for (size_t i = 0; i + 1 < text.size; i++) {
        /* With these, a browser could read it in an encoding that has other tags. */
        if (text.data[i] == '\0' || text.data[i] == '\033')
            return false;
        start_tags += text.data[i] == '<' && !strchr("/!? =0123456789", text.data[i + 1]);
    }
    bool is_static = !has_xml_declarations(text) && write_document(&self, text) &&
                     !self.has_left_out && self.start_tags == start_tags;
    buffer_free(&self.out);
    return is_static;
}
