/*
 * Redoubt's two executables, which lie side by side. `redoubt` is small, so that it starts quickly:
 * it is `exec` and the launcher. It hands every other command to `redoubt-main`, which also loads
 * libzmq and libcrypto.
 */
#pragma once

#include "common/error.h"

#include <stdbool.h>

#define PROGRAM_NAME "redoubt"
#define PROGRAM_MAIN_NAME "redoubt-main"
/* From their folder: where a wheel has the libraries that they need. */
#define PROGRAM_LIBRARIES "../lib/redoubt"
/* For a `redoubt-main` that another starts: the program_link of that one. */
#define PROGRAM_LINK_VARIABLE "REDOUBT_PROGRAM_LINK"

/* Call it first in either. */
int program_init(bool is_main, struct error *error);
/* Leads to the `redoubt` that this process started with, even after an upgrade has replaced it. */
const char *program_link(void);
/* The real path of one of them. The caller frees it. */
char *program_find(const char *name);
