#include "kernel/output/widget_state.h"

#include "common/json/jsontext.h"
#include "kernel/output/bundles.h"
#include "sandbox/markup/css.h"
#include "sandbox/markup/tex.h"

#include <ctype.h>

static const char MODULES[] = "@jupyter-widgets/base @jupyter-widgets/controls "
                              "@jupyter-widgets/output jupyter-js-widgets";
/* The names of models and views, without those words. */
static const char *const CLASSES[] = {
    [WIDGET_UNKNOWN] = "",
    [WIDGET_PLAIN] =
        "Accordion BoundedFloatText BoundedIntText Box Button Checkbox ColorPicker ColorsInput "
        "Controller ControllerAxis ControllerButton DatePicker Datetime Dropdown FileUpload "
        "FloatLogSlider FloatProgress FloatRangeSlider FloatSlider FloatText FloatsInput GridBox "
        "HBox IntProgress IntRangeSlider IntSlider IntText IntsInput Label NaiveDatetime Play "
        "Progress RadioButtons Select SelectMultiple SelectionRangeSlider SelectionSlider Stack "
        "Tab "
        "Time ToggleButton ToggleButtons VBox Valid",
    [WIDGET_TEXT] = "Combobox Password TagsInput Text Textarea",
    [WIDGET_HTML] = "HTML HTMLMath",
    [WIDGET_MEDIA] = "Audio Image Video",
    [WIDGET_STYLE] = "Layout Style ButtonStyle CheckboxStyle DescriptionStyle HTMLMathStyle "
                     "HTMLStyle LabelStyle ProgressStyle SliderStyle TextStyle ToggleButtonStyle "
                     "ToggleButtonsStyle",
    [WIDGET_OUTPUT] = "Output",
    [WIDGET_LINK] = "Link",
    [WIDGET_ONE_WAY_LINK] = "DirectionalLink",
};
/* Neither "url", nor SVG, which has the page's origin once it is opened in a tab. */
static const char MEDIA_FORMATS[] =
    "png jpeg jpg gif webp bmp avif mp4 webm ogg mp3 mpeg wav x-wav "
    "flac aac m4a x-m4a opus quicktime mov";
static const char *const EMPHASES[] = {"b>", "i>", "em>", "strong>", "code>"};

enum rule {
    RULE_DISARMED, /* it may be typeset, or be quoted in an error, which a page shows as HTML */
    RULE_TYPED,    /* what the user types, which has to come back unchanged */
    RULE_HTML,
    RULE_CSS,
    RULE_OUTPUTS,
    RULE_FORMAT,
    RULE_IDENTITY,
    RULE_CLASSES,
    RULE_ICONS,
};

static enum rule find_rule(struct widget_attribute attribute)
{
    static const struct {
        enum widget_kind kind; /* WIDGET_UNKNOWN: any */
        enum rule rule;
        const char *names; /* NULL: all */
    } rows[] = {
        {WIDGET_UNKNOWN, RULE_IDENTITY, "_model_module _model_name _view_module _view_name"},
        {WIDGET_UNKNOWN, RULE_CLASSES, "_dom_classes"},
        {WIDGET_UNKNOWN, RULE_ICONS, "icons"},
        {WIDGET_TEXT, RULE_TYPED, "value options allowed_tags"},
        {WIDGET_HTML, RULE_HTML, "value"},
        {WIDGET_MEDIA, RULE_FORMAT, "format"},
        {WIDGET_OUTPUT, RULE_OUTPUTS, "outputs"},
        {WIDGET_STYLE, RULE_CSS, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if ((!rows[i].kind || rows[i].kind == attribute.kind) &&
            (!rows[i].names || slice_is_among(attribute.name, rows[i].names)))
            return rows[i].rule;
    return RULE_DISARMED;
}

static enum widget_kind find_class(struct slice value, const char *ending)
{
    struct slice name = jsontext_unquoted(value);
    struct slice stem = slice_head(name, name.size - LESSER(name.size, strlen(ending)));
    if (!stem.size || !slice_equals((struct slice){name.data + stem.size, strlen(ending)}, ending))
        return WIDGET_UNKNOWN;
    for (size_t kind = 0; kind < COUNT_OF(CLASSES); kind++)
        if (slice_is_among(stem, CLASSES[kind]))
            return (enum widget_kind)kind;
    return WIDGET_UNKNOWN;
}

/* A view of another kind would give the same attribute another meaning. */
static bool fits_identity(enum widget_kind kind, struct slice name, struct slice value)
{
    bool is_view = slice_starts_with(name, "_view");
    if (is_view && (!value.size || slice_is_among(value, "null \"\"")))
        return true;
    if (slice_contains(name, "module"))
        return slice_is_among(jsontext_unquoted(value), MODULES);
    return find_class(value, is_view ? "View" : "Model") == kind;
}

enum widget_kind widget_state_find_kind(struct slice state)
{
    static const char *const names[] = {"_model_module", "_view_module", "_view_name"};
    enum widget_kind kind = find_class(jsontext_member(state, "_model_name"), "Model");
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!fits_identity(kind, slice_of(names[i]), jsontext_member(state, names[i])))
            return WIDGET_UNKNOWN;
    return kind;
}

static bool is_name(struct slice name)
{
    for (size_t i = 0; i < name.size; i++)
        if (!isalnum((unsigned char)name.data[i]) && name.data[i] != '_')
            return false;
    return name.size && !slice_starts_with(name, "__");
}

bool widget_state_may_link(struct widget_attribute from, struct widget_attribute to)
{
    enum rule rule = find_rule(to);
    if (!from.kind || !to.kind || to.kind >= WIDGET_LINK || !is_name(from.name) ||
        !is_name(to.name))
        return false;
    return rule == RULE_TYPED || (find_rule(from) == RULE_DISARMED &&
                                  (rule == RULE_DISARMED || rule == RULE_HTML ||
                                   (rule == RULE_CSS && !slice_equals(to.name, "background"))));
}

static bool begins_markup(struct slice text, size_t at, bool has_tex)
{
    struct slice rest = {text.data + at + 1, text.size - at - 1};
    if (text.data[at] == '&')
        return slice_starts_with(rest, "#") || slice_starts_with(rest, "bsol");
    if (text.data[at] != '<')
        return has_tex && tex_is_unknown_command(text, at);
    bool is_end = slice_skip(&rest, "/");
    for (size_t i = 0; i < COUNT_OF(EMPHASES); i++)
        if (slice_starts_with(rest, EMPHASES[i]))
            return false;
    return is_end || !rest.size || isalpha((unsigned char)*rest.data) || strchr("!?", *rest.data);
}

static void disarm(const void *unused, struct slice text, struct buffer *out)
{
    (void)unused;
    bool has_tex = tex_has_delimiter(text) || slice_has_any(text, "&");
    for (size_t at = 0; at < text.size; at++) {
        buffer_append(out, (struct slice){text.data + at, 1});
        if (begins_markup(text, at, has_tex))
            buffer_append(out, SLICE(TEX_WORD_JOINER));
    }
}

void widget_state_append_disarmed(struct slice value, struct buffer *out)
{
    jsontext_append_changed(out, value, disarm, NULL);
}

static bool is_static_css(struct slice value)
{
    AUTO_BUFFER unused = {0};
    AUTO_BUFFER text = jsontext_decode(value);
    return !jsontext_opens_array(value) && !jsontext_opens_object(value) &&
           css_sanitize_declarations(buffer_slice(&text), "", &unused);
}

/* A page's own classes can lay a widget over all else. */
static bool has_only_icons(struct slice value)
{
    struct slice items = jsontext_inside(value);
    for (struct slice item; jsontext_take_item(&items, &item);)
        if (slice_has_any(item, " \\<"))
            return false;
    return jsontext_opens_array(value);
}

/* Returns false if it is to be left out. */
static bool append_value(const struct policy *policy, struct widget_attribute attribute,
                         struct slice value, struct buffer *out)
{
    switch (find_rule(attribute)) {
    case RULE_TYPED:
        buffer_append(out, value);
        return true;
    case RULE_HTML:
        bundles_isolate_html(policy, value, out);
        return true;
    case RULE_OUTPUTS:
        bundles_filter_each(policy, jsontext_opens_array(value) ? value : SLICE("[]"), out);
        return true;
    case RULE_CLASSES:
        buffer_append(out, slice_contains(value, "\"widget-interact\"")
                               ? SLICE("[\"widget-interact\"]")
                               : SLICE("[]"));
        return true;
    case RULE_CSS:
        widget_state_append_disarmed(value, out);
        return is_static_css(value);
    case RULE_FORMAT:
        buffer_append(out, value);
        return slice_is_among(jsontext_unquoted(value), MEDIA_FORMATS);
    case RULE_IDENTITY:
        buffer_append(out, value);
        return fits_identity(attribute.kind, attribute.name, value);
    case RULE_ICONS:
        buffer_append(out, value);
        return has_only_icons(value);
    default:
        widget_state_append_disarmed(value, out);
        return true;
    }
}

const char *widget_state_filter(const struct policy *policy, enum widget_kind kind,
                                struct slice state, struct buffer *out)
{
    struct slice members = jsontext_opens_object(state) ? jsontext_inside(state) : SLICE("");
    const char *notice = NULL;
    struct slice key;
    struct slice value;
    buffer_append(out, SLICE("{"));
    while (jsontext_take_member(&members, &key, &value)) {
        AUTO_BUFFER filtered = {0};
        struct widget_attribute attribute = {kind, jsontext_unquoted(key)};
        if (!is_name(attribute.name))
            continue;
        if (!append_value(policy, attribute, value, &filtered)) {
            notice = "A widget's URL, media format, icon or style was left out. " BUNDLES_ADVICE;
            continue;
        }
        jsontext_append_key(out, attribute.name);
        buffer_append(out, buffer_slice(&filtered));
    }
    buffer_append(out, SLICE("}"));
    return notice;
}
