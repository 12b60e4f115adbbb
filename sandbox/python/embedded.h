/* The files that are built into the program, so that it is one file and cells cannot alter them. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Where a sandbox finds init and the worker. */
#define PAYLOAD_FOLDER "/.redoubt"
#define PAYLOAD_INIT PAYLOAD_FOLDER "/init"
#define PAYLOAD_WORKER PAYLOAD_FOLDER "/worker"
#define PAYLOAD_SITE PAYLOAD_WORKER "/site"
/* What each program loads where cells write to an overlay. */
#define PAYLOAD_OVERLAY PAYLOAD_WORKER "/overlay.so"
/* What stands in for `python` on the back end wasm. */
#define PAYLOAD_ADAPTER PAYLOAD_WORKER "/wasm"
/* And the code of a one-shot run. */
#define PAYLOAD_CODE PAYLOAD_FOLDER "/code"

/* Writes them there, or what a `plain` command needs, and the files of python/bytecode.h. */
int payload_unpack(bool plain, bool with_adapter, struct slice bytecode, struct error *error);
/* Appends the path and the text of each Python file, as parts. */
void payload_append_sources(bool plain, struct buffer *out);
