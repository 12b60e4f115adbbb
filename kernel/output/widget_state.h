/* The standard widgets, and what each attribute of their state may hold. */
#pragma once

#include "sandbox/policy/policy.h"

enum widget_kind {
    WIDGET_UNKNOWN, /* it brings its own code */
    WIDGET_PLAIN,
    WIDGET_TEXT,
    WIDGET_HTML,
    WIDGET_MEDIA,
    WIDGET_STYLE,
    WIDGET_OUTPUT,
    WIDGET_LINK,
    WIDGET_ONE_WAY_LINK,
};

/* One attribute of one widget. */
struct widget_attribute {
    enum widget_kind kind;
    struct slice name;
};

/* `state` is a JSON object, here and below. */
enum widget_kind widget_state_find_kind(struct slice state);
/* Whether a page may copy values from one to the other, out of the kernel's sight. */
bool widget_state_may_link(struct widget_attribute from, struct widget_attribute to);
/* Appends it as it may be. Returns what the user has to be told of that, or NULL. */
const char *widget_state_filter(const struct policy *policy, enum widget_kind kind,
                                struct slice state, struct buffer *out);
/* Appends any JSON, with strings in which a page can find no tag and no unknown TeX. */
void widget_state_append_disarmed(struct slice value, struct buffer *out);
