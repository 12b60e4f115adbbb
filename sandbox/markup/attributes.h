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

/* Appends it as it may stand in a tag of `element`. See css.h for `scope`. */
enum attribute_verdict attributes_append(const GumboAttribute *attribute, struct slice element,
                                         bool is_svg, const char *scope,
                                         const struct strlist *hosts, struct buffer *out);
