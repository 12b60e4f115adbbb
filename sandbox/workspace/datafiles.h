/* Which files are data, and may appear in the real folder unasked. docs/files.md has the lists. */
#pragma once

#include <stdbool.h>

/* `path` is relative to the working folder. Pages are HTML and SVG, which can hold scripts. */
bool datafiles_include(const char *path, bool with_pages);
