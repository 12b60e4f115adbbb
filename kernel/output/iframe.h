/*
 * Active content in a frame that has no origin, and can load only from the allowed hosts and from
 * a few that serve scripts.
 */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"

/* These append HTML for the page. */
void iframe_append(struct slice html, const struct strlist *hosts, struct buffer *out);
/* `library` names one of those in drawing.js, which draws the JSON. */
void iframe_append_drawing(const char *library, struct slice json, const struct strlist *hosts,
                           struct buffer *out);
