/* The payload's Python files, compiled once for each Python, since a sandbox has them read-only. */
#pragma once

#include <stdbool.h>

/* Returns the memo whose text is for payload_unpack, or NULL. The caller frees it. */
char *bytecode_prepare(const char *executable, bool plain);
