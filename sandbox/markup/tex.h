/*
 * Clients typeset the formulas in any text of an output. Some of MathJax's commands make links,
 * set styles, load code or redefine others for the whole page, so only known ones may reach it.
 */
#pragma once

#include "common/buffer.h"

/* It does not show, and after a backslash it keeps a name from being a command. */
#define TEX_WORD_JOINER "\u2060"

/* Without one, text that is typeset by itself has no formula. */
bool tex_has_delimiter(struct slice text);
/* Whether the backslash at `at` begins a command that is not known to be static. */
bool tex_is_unknown_command(struct slice text, size_t at);
/* With `is_escaped`, two backslashes may count as one, as in Markdown. */
bool tex_is_static(struct slice text, bool is_escaped);
/* Whether HTML has a backslash, or a character reference that could be one. */
bool tex_may_be_in_html(struct slice html);
