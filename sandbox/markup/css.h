/*
 * CSS that fetches nothing and reaches nothing outside of one output. `scope` names that output:
 * it is the class of the element around it, and the end of each id in it.
 */
#pragma once

#include "common/buffer.h"

/* The element that stands for :root, html and body. */
#define CSS_BODY "redoubt-body"

/* These append it written anew, or return false if it has anything that is not known as static. */
bool css_sanitize_sheet(struct slice sheet, const char *scope, struct buffer *out);
/* For a style attribute, or one value. */
bool css_sanitize_declarations(struct slice text, const char *scope, struct buffer *out);
/* Whether the name that `text` ends in, if any, may stand before a bracket. */
bool css_ends_in_static_function(struct slice text);
/* Whether it is a data URL of a picture. */
bool css_is_embedded_image(struct slice url);
