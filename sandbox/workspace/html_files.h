/* Under --active-output isolate, an HTML or SVG file is published only if it is static. */
#pragma once

#include "sandbox/layers/sqlite.h"
#include "sandbox/policy/spec.h"

/*
 * Returns false for a page that has to be held. For one that is static, `source` becomes the copy
 * that was checked, since cells may still write to the file.
 */
bool html_files_admit(const struct spec *spec, const char *path, struct source *source);
