/* The payload's Python files, compiled once for each Python, since a sandbox has them read-only. */
#pragma once

#include <stdbool.h>

/* Returns the cache entry whose text is for embedded_unpack, or NULL. The caller frees it. */
char *bytecode_prepare(const char *executable, bool plain);
