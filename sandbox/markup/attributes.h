/* The attributes that static markup may have. */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

#include <gumbo.h>

enum attribute_verdict {
    ATTRIBUTE_KEPT,
    ATTRIBUTE_LEFT_OUT, /* the element is static without it */
    ATTRIBUTE_ACTIVE,
};

/* What holds for all the attributes of one output. */
struct attribute_context {
    const char *scope; /* see css.h */
    const struct strlist *hosts;
    struct slice source;
};

/* Appends it as it may stand in a tag of `element`. */
enum attribute_verdict attributes_append(const GumboAttribute *attribute, struct slice element,
                                         bool is_svg, const struct attribute_context *context,
                                         struct buffer *out);
