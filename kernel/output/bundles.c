#include "kernel/output/bundles.h"

#include "common/json/jsontext.h"
#include "common/utf8.h"
#include "kernel/output/iframe.h"
#include "sandbox/markup/markdown.h"
#include "sandbox/markup/markup.h"
#include "sandbox/markup/tex.h"

#include <ctype.h>
#include <fnmatch.h>

#define STRIPPED                                                                                   \
    "[redoubt] An output was removed (--active-output strip). It was %.*s. For a picture, show a " \
    "PNG, as matplotlib does, or plotly's fig.show(\"png\") with kaleido."
#define MAX_TYPE_SIZE 200

/* One bundle on its way. A value that cannot stay under its type may become the HTML. */
struct filter {
    const struct policy *policy;
    struct buffer members;
    struct buffer html;
    bool has_html;
};

struct rule {
    const char *types; /* a pattern */
    void (*apply)(struct filter *self, struct slice type, struct slice value);
    bool survives_strip;
};

static void keep(struct filter *self, struct slice type, struct slice value)
{
    jsontext_append_key(&self->members, type);
    buffer_append(&self->members, value);
}

/* A notebook has text as a list of lines, and clients take that from a kernel too. */
static void decode_text(struct slice value, struct buffer *out)
{
    jsontext_append_decoded(out, value);
    struct slice lines = jsontext_opens_array(value) ? jsontext_inside(value) : SLICE("");
    for (struct slice line; jsontext_take_item(&lines, &line);)
        jsontext_append_decoded(out, line);
}

static void keep_text(struct filter *self, struct slice type, struct slice text)
{
    jsontext_append_key(&self->members, type);
    jsontext_append_string(&self->members, text);
}

/* Some clients paste it into HTML. An empty one is still told of as a broken picture. */
static void keep_base64(struct filter *self, struct slice type, struct slice value)
{
    struct slice text = jsontext_unquoted(value);
    bool is_plain =
        jsontext_is_string(value) && !slice_has_any(text, "\"'<> ") && !slice_contains(text, "\\u");
    keep(self, type, is_plain || slice_equals(value, "null") ? value : SLICE("\"\""));
}

/* Returns false if a type that clients prefer has given the HTML. */
static bool claim_html(struct filter *self)
{
    bool is_free = !self->has_html;
    self->has_html = true;
    return is_free;
}

static void append_html(const struct policy *policy, enum markup_type type, struct slice text,
                        struct buffer *out)
{
    AUTO_BUFFER html = {0};
    if (markup_sanitize(type, text, &policy->hosts, &html))
        buffer_append(out, buffer_slice(&html));
    else
        iframe_append(buffer_slice(&html), &policy->hosts, out);
}

static void filter_html(struct filter *self, struct slice type, struct slice value)
{
    AUTO_BUFFER text = {0};
    (void)type;
    decode_text(value, &text);
    if (claim_html(self))
        append_html(self->policy, MARKUP_HTML, buffer_slice(&text), &self->html);
}

/* Clients' parsers differ, so all but the plainest is turned into HTML here. */
static void filter_markdown(struct filter *self, struct slice type, struct slice value)
{
    AUTO_BUFFER text = {0};
    decode_text(value, &text);
    bool has_unknown_tex =
        tex_has_delimiter(buffer_slice(&text)) && !tex_is_static(buffer_slice(&text), true);
    if (!has_unknown_tex && !markdown_may_have_markup(buffer_slice(&text)))
        keep_text(self, type, buffer_slice(&text));
    else if (claim_html(self))
        append_html(self->policy, MARKUP_MARKDOWN, buffer_slice(&text), &self->html);
}

static void filter_svg(struct filter *self, struct slice type, struct slice value)
{
    AUTO_BUFFER text = {0};
    AUTO_BUFFER image = {0};
    decode_text(value, &text);
    if (markup_sanitize(MARKUP_SVG, buffer_slice(&text), &self->policy->hosts, &image))
        keep_text(self, type, buffer_slice(&image));
    else if (claim_html(self))
        iframe_append(buffer_slice(&text), &self->policy->hosts, &self->html);
}

static void draw(struct filter *self, const char *library, struct slice json)
{
    if (claim_html(self))
        iframe_append_drawing(library, json, &self->policy->hosts, &self->html);
}

static void draw_text(struct filter *self, const char *library, struct slice text)
{
    AUTO_BUFFER json = {0};
    jsontext_append_string(&json, text);
    draw(self, library, buffer_slice(&json));
}

/* Some clients show it as Markdown. A space keeps that from seeing a tag or a link, and TeX ignores
 * it. */
static void filter_latex(struct filter *self, struct slice type, struct slice value)
{
    AUTO_BUFFER decoded = {0};
    AUTO_BUFFER spaced = {0};
    decode_text(value, &decoded);
    for (struct slice rest = buffer_slice(&decoded), next; slice_take(&rest, 1, &next);) {
        buffer_append(&spaced, next);
        if (rest.size && ((*next.data == '<' && isalpha((unsigned char)*rest.data)) ||
                          (*next.data == ']' && strchr("(:", *rest.data))))
            buffer_append(&spaced, SLICE(" "));
    }
    struct slice text = buffer_slice(&spaced);
    if (tex_is_static(text, false) && !markdown_may_have_markup(text))
        keep_text(self, type, text);
    else
        draw_text(self, "latex", buffer_slice(&decoded));
}

static void frame_script(struct filter *self, struct slice type, struct slice value)
{
    AUTO_BUFFER text = {0};
    (void)type;
    decode_text(value, &text);
    draw_text(self, "javascript", buffer_slice(&text));
}

static void frame_chart(struct filter *self, struct slice type, struct slice value)
{
    draw(self, slice_contains(type, "plotly") ? "plotly" : "vega", value);
}

static void keep_widget(struct filter *self, struct slice type, struct slice value)
{
    if (!slice_has_any(value, "<\\"))
        keep(self, type, value);
}

/* In the order in which clients prefer them. A type that has no row is left out. */
static const struct rule RULES[] = {
    {"application/vnd.jupyter.widget-view+json", keep_widget, false},
    {"application/vnd.plotly.v1+json", frame_chart, false},
    {"application/vnd.vega*.v[0-9][+.]json", frame_chart, false},
    {"application/javascript", frame_script, false},
    {"text/javascript", frame_script, false},
    {"text/html", filter_html, false},
    {"text/markdown", filter_markdown, false},
    {"text/latex", filter_latex, false},
    {"image/svg+xml", filter_svg, false},
    {"image/png", keep_base64, true},
    {"image/jpeg", keep_base64, true},
    {"image/gif", keep_base64, true},
    {"image/webp", keep_base64, true},
    {"image/bmp", keep_base64, false},
    {"application/json", keep, true},
    /* Data for programs: pandas' table schema, scrapbook's records, VS Code's hidden requests. */
    {"application/vnd.dataresource+json", keep, false},
    {"application/scrapbook.scrap.*+json", keep, false},
    {"application/vnd.vscode.bg.execution.*", keep, false},
    {"text/csv", keep, false},
};

static bool has_type(struct slice key, const char *pattern)
{
    struct slice type = jsontext_unquoted(key);
    if (type.size > MAX_TYPE_SIZE || slice_has_any(type, "\\"))
        return false;
    AUTO_FREE char *name = slice_copy(type);
    return fnmatch(pattern, name, 0) == 0;
}

/* The values may be large, so they are scanned once. No type fits two rules. */
static void apply_rules(struct filter *self, struct slice members)
{
    struct {
        struct slice key, value;
    } found[COUNT_OF(RULES)] = {0};
    for (struct slice key, value; jsontext_take_member(&members, &key, &value);)
        for (size_t i = 0; i < COUNT_OF(RULES); i++)
            if (!found[i].key.size && has_type(key, RULES[i].types)) {
                found[i].key = key;
                found[i].value = value;
            }
    bool isolates = self->policy->active_output == ACTIVE_OUTPUT_ISOLATE;
    for (size_t i = 0; i < COUNT_OF(RULES); i++)
        if (found[i].key.size && (isolates || RULES[i].survives_strip))
            RULES[i].apply(self, jsontext_unquoted(found[i].key), found[i].value);
}

/* Beside a text that has been stripped, the plain one may only name the object. */
static struct slice find_source(struct slice bundle, struct slice plain)
{
    static const char *const types[] = {"text/markdown", "text/latex", "text/html"};
    if (plain.size && !slice_starts_with(plain, "\"<IPython.core.display."))
        return SLICE("");
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct slice source = jsontext_member(bundle, types[i]);
        /* A chart's script is of no use as text. */
        if (source.size && !slice_contains(source, "<script"))
            return source;
    }
    return SLICE("");
}

/* Where only the plain text is left, it says why. */
static void add_plain_text(struct filter *self, struct slice bundle)
{
    struct slice plain = jsontext_member(bundle, "text/plain");
    struct slice members = jsontext_inside(bundle);
    struct slice key = SLICE("");
    struct slice value;
    bool has_lost = false;
    while (!buffer_size(&self->members) && !has_lost &&
           jsontext_take_member(&members, &key, &value))
        has_lost = !has_type(key, "text/plain");
    bool strips = self->policy->active_output == ACTIVE_OUTPUT_STRIP;
    struct slice source = has_lost && strips ? find_source(bundle, plain) : SLICE("");
    if (!has_lost && plain.size)
        keep(self, SLICE("text/plain"), plain);
    if (!has_lost)
        return;
    AUTO_BUFFER text = {0};
    struct slice type = utf8_head(jsontext_unquoted(key), MAX_TYPE_SIZE);
    decode_text(source.size ? source : plain, &text);
    bool is_chart = !plain.size || slice_contains(type, "vega") || slice_contains(type, "svg") ||
                    slice_contains(jsontext_member(bundle, "text/html"), "<script");
    if (!strips)
        buffer_printf(&text, "%s[redoubt] An output of the type %.*s was left out. " BUNDLES_ADVICE,
                      buffer_size(&text) ? "\n" : "", SLICE_ARGS(type));
    else if (!source.size && is_chart)
        buffer_printf(&text, "%s" STRIPPED, buffer_size(&text) ? "\n" : "", SLICE_ARGS(type));
    keep_text(self, SLICE("text/plain"), buffer_slice(&text));
}

static void append_bundle(const struct policy *policy, struct slice bundle, struct buffer *out)
{
    struct filter self = {.policy = policy};
    bundle = jsontext_opens_object(bundle) ? bundle : SLICE("{}");
    apply_rules(&self, jsontext_inside(bundle));
    if (self.has_html)
        keep_text(&self, SLICE("text/html"), buffer_slice(&self.html));
    add_plain_text(&self, bundle);
    buffer_append(out, SLICE("{"));
    buffer_append(out, buffer_slice(&self.members));
    buffer_append(out, SLICE("}"));
    buffer_free(&self.members);
    buffer_free(&self.html);
}

void bundles_filter_each(const struct policy *policy, struct slice outputs, struct buffer *out)
{
    bool is_array = jsontext_opens_array(outputs);
    struct slice inside = jsontext_inside(outputs);
    struct slice key = SLICE("");
    struct slice value;
    buffer_append(out, is_array ? SLICE("[") : SLICE("{"));
    while (is_array ? jsontext_take_item(&inside, &value)
                    : jsontext_take_member(&inside, &key, &value)) {
        if (is_array)
            jsontext_append_separator(out);
        else
            jsontext_append_key(out, jsontext_unquoted(key));
        bundles_filter_output(policy, value, out);
    }
    buffer_append(out, is_array ? SLICE("]") : SLICE("}"));
}

static void filter_object(const struct policy *policy, struct slice object, bool is_reply,
                          struct buffer *out)
{
    struct slice members = jsontext_opens_object(object) ? jsontext_inside(object) : SLICE("");
    struct slice key;
    struct slice value;
    buffer_append(out, SLICE("{"));
    while (jsontext_take_member(&members, &key, &value)) {
        key = jsontext_unquoted(key);
        /* With an escape, it could spell any of the others. */
        if (slice_has_any(key, "\\"))
            continue;
        jsontext_append_key(out, key);
        if (slice_equals(key, "data"))
            append_bundle(policy, value, out);
        else if (is_reply &&
                 (slice_equals(key, "payload") || slice_equals(key, "user_expressions")))
            bundles_filter_each(policy, value, out);
        else
            buffer_append(out, value);
    }
    buffer_append(out, SLICE("}"));
}

bool bundles_come_with(const char *type)
{
    return strstr(type, "display_data") || strstr(type, "result");
}

void bundles_filter_output(const struct policy *policy, struct slice output, struct buffer *out)
{
    filter_object(policy, output, false, out);
}

void bundles_filter_reply(const struct policy *policy, struct slice reply, struct buffer *out)
{
    filter_object(policy, reply, true, out);
}

void bundles_isolate_html(const struct policy *policy, struct slice html, struct buffer *out)
{
    AUTO_BUFFER isolated = {0};
    AUTO_BUFFER text = jsontext_decode(html);
    append_html(policy, MARKUP_HTML, buffer_slice(&text), &isolated);
    jsontext_append_string(out, buffer_slice(&isolated));
}
