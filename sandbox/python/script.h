/* Runs one of Redoubt's own scripts in the user's Python, on the host. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* `output` stays empty if the script fails, hangs or prints too much. */
int script_run(const char *executable, struct slice script, struct slice input,
               struct buffer *output, struct error *error);
