#include "sandbox/markup/attributes.h"

#include "common/utf8.h"
#include "sandbox/markup/css.h"
#include "sandbox/network/allowlist.h"

#define MAX_SHOWN_URL 300

static const char TEXTS[] =
    "abbr align alt aria-hidden aria-label bgcolor border cellpadding cellspacing checked class "
    "color colspan datetime dir disabled face halign height hidden high lang low max min nowrap "
    "open optimum reversed role rowspan rules scope size span start tabindex title valign value "
    "width xml:space xml:lang xlink:title type version baseProfile font-family";
/* Each is a CSS value or simpler, and is checked as one. */
static const char DRAWING[] =
    "x y x1 y1 x2 y2 cx cy r rx ry dx dy fx fy d points viewBox preserveAspectRatio transform "
    "rotate offset opacity display visibility overflow fill fill-opacity fill-rule stroke "
    "stroke-width stroke-opacity stroke-linecap stroke-linejoin stroke-miterlimit stroke-dasharray "
    "stroke-dashoffset stop-color stop-opacity clip-path clip-rule clipPathUnits mask maskUnits "
    "marker-start marker-mid marker-end markerWidth markerHeight markerUnits refX refY orient "
    "gradientUnits gradientTransform spreadMethod patternUnits patternContentUnits "
    "patternTransform font-size font-style font-weight font-stretch font-variant text-anchor "
    "text-decoration textLength lengthAdjust letter-spacing dominant-baseline alignment-baseline "
    "baseline-shift shape-rendering text-rendering image-rendering vector-effect paint-order";
static const char INPUT_TYPES[] = "checkbox radio";
/* Those with a prefix cannot be HTML's or SVG's, or any element could hide behind one. */
static const char NAMESPACES[] =
    "http://www.w3.org/1999/xlink http://purl.org/dc/elements/1.1/ http://creativecommons.org/ns# "
    "http://www.w3.org/1999/02/22-rdf-syntax-ns#";

static bool leads_to_allowed_host(struct slice url, const struct strlist *hosts)
{
    bool is_secure = slice_skip(&url, "https://");
    struct slice authority;
    struct endpoint endpoint;
    if ((!is_secure && !slice_skip(&url, "http://")) || !slice_take_until(&url, '/', &authority) ||
        !endpoint_parse(&endpoint, authority))
        return false;
    if (!endpoint.port)
        endpoint.port = is_secure ? 443 : 80;
    return allowlist_has(hosts, &endpoint);
}

static enum attribute_verdict keep(const char *name, struct slice value, struct buffer *out)
{
    buffer_printf(out, " %s=\"", name);
    buffer_append_xml(out, value);
    buffer_append(out, SLICE("\""));
    return ATTRIBUTE_KEPT;
}

static enum attribute_verdict keep_scoped(const char *name, struct slice id, const char *scope,
                                          struct buffer *out)
{
    AUTO_FREE char *scoped = alloc_format("%.*s-%s", SLICE_ARGS(id), scope);
    return keep(name, slice_of(scoped), out);
}

static enum attribute_verdict append_link(const char *name, struct slice url, bool is_svg,
                                          const struct attribute_context *context,
                                          struct buffer *out)
{
    struct slice id = url;
    bool is_fragment = slice_skip(&id, "#");
    AUTO_FREE char *definition = alloc_format(" id=\"%.*s\"", SLICE_ARGS(id));
    if (is_fragment && slice_contains(context->source, definition))
        return keep_scoped(name, url, context->scope, out);
    if (is_fragment || leads_to_allowed_host(url, context->hosts))
        return keep(name, url, out);
    AUTO_FREE char *note = alloc_format("%.*s (links lead only to hosts given with --allow-host)",
                                        SLICE_ARGS(utf8_head(url, MAX_SHOWN_URL)));
    if (!is_svg)
        keep("title", slice_of(note), out);
    return ATTRIBUTE_LEFT_OUT;
}

static enum attribute_verdict append_url(const char *name, struct slice url, struct slice element,
                                         const char *scope, struct buffer *out)
{
    if (slice_is_among(element, "img image"))
        return css_is_embedded_image(url) ? keep(name, url, out) : ATTRIBUTE_ACTIVE;
    return slice_starts_with(url, "#") ? keep_scoped(name, url, scope, out) : ATTRIBUTE_ACTIVE;
}

static char *find_name(const GumboAttribute *attribute)
{
    static const char *const prefixes[] = {[GUMBO_ATTR_NAMESPACE_NONE] = "",
                                           [GUMBO_ATTR_NAMESPACE_XLINK] = "xlink:",
                                           [GUMBO_ATTR_NAMESPACE_XML] = "xml:",
                                           [GUMBO_ATTR_NAMESPACE_XMLNS] = "xmlns:"};
    bool is_bare = !strcmp(attribute->name, "xmlns");
    return alloc_format("%s%s", is_bare ? "" : prefixes[attribute->attr_namespace],
                        attribute->name);
}

enum attribute_verdict attributes_append(const GumboAttribute *attribute, struct slice element,
                                         bool is_svg, const struct attribute_context *context,
                                         struct buffer *out)
{
    const char *scope = context->scope;
    AUTO_FREE char *name = find_name(attribute);
    AUTO_BUFFER css = {0};
    struct slice key = slice_of(name);
    struct slice value = slice_of(attribute->value);
    bool is_input = slice_equals(element, "input");
    if (slice_starts_with(key, "on") ||
        (is_input && slice_equals(key, "type") && !slice_is_among(value, INPUT_TYPES)))
        return ATTRIBUTE_ACTIVE;
    if (slice_is_among(key, "href xlink:href") && slice_equals(element, "a"))
        return append_link(name, value, is_svg, context, out);
    if (slice_is_among(key, is_svg ? "href xlink:href" : "src"))
        return append_url(name, value, element, scope, out);
    /* No id may be that of the page or of another output. */
    if (slice_is_among(key, is_input ? "id name" : "id for"))
        return keep_scoped(name, value, scope, out);
    if (slice_equals(key, "style") || (is_svg && slice_is_among(key, DRAWING)))
        return css_sanitize_declarations(value, scope, &css) ? keep(name, buffer_slice(&css), out)
                                                             : ATTRIBUTE_ACTIVE;
    if (slice_is_among(key, TEXTS) ||
        (slice_equals(key, "xmlns") && slice_equals(value, "http://www.w3.org/2000/svg")) ||
        (slice_is_among(key, "xmlns:xlink xmlns:dc xmlns:cc xmlns:rdf") &&
         slice_is_among(value, NAMESPACES)))
        return keep(name, value, out);
    /* Harmless in a file, but in a page its scripts could act on them. */
    bool is_data = slice_starts_with(key, "data-") ||
                   slice_is_among(key, "rdf:resource rdf:about") ||
                   (slice_equals(element, "a") && slice_is_among(key, "rel target"));
    return is_data ? ATTRIBUTE_KEPT : ATTRIBUTE_LEFT_OUT;
}
