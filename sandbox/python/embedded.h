/* The files that are built into the program, so that it is one file and cells cannot alter them. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Where a sandbox finds init and the worker. */
#define EMBEDDED_FOLDER "/.redoubt"
#define EMBEDDED_INIT EMBEDDED_FOLDER "/init"
#define EMBEDDED_WORKER EMBEDDED_FOLDER "/worker"
#define EMBEDDED_SITE EMBEDDED_WORKER "/site"
/* What each program loads where cells write to an overlay. */
#define EMBEDDED_OVERLAY EMBEDDED_WORKER "/overlay.so"
/* What stands in for `python` on the back end wasm. */
#define EMBEDDED_ADAPTER EMBEDDED_WORKER "/wasm"
/* And the code of a one-shot run. */
#define EMBEDDED_CODE EMBEDDED_FOLDER "/code"

/* Writes them beneath `root`, or what a `plain` command needs, and the files of python/bytecode.h.
 */
int embedded_unpack(const char *root, bool plain, bool with_adapter, struct slice bytecode,
                    struct error *error);
/* Appends the path and the text of each Python file, as parts. */
void embedded_append_sources(bool plain, struct buffer *out);
