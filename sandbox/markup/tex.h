/*
 * Clients typeset the formulas in any text of an output. Some of MathJax's commands make links,
 * set styles, load code or redefine others for the whole page, so only known ones may reach it.
 */
#pragma once

#include "common/buffer.h"

/* Whether the backslash at `at` begins a command that is not known to be static. */
bool tex_is_unknown_command(struct slice text, size_t at);
/* With `is_escaped`, two backslashes may count as one, as in Markdown. */
bool tex_is_static(struct slice text, bool is_escaped);
/* Whether HTML has a backslash, or a character reference that could be one. */
bool tex_may_be_in_html(struct slice html);
