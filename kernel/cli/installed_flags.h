/*
 * A package's kernelspec is overwritten at each upgrade. So it has a flag by which the kernel takes
 * the flags that `redoubt install` was given, from files that no package owns.
 */
#pragma once

#include "common/error.h"
#include "common/strlist.h"

#define INSTALLED_FLAGS_OPTION "--as-installed"
/* Beside a kernel.json, a copy of what `install` has written there. */
#define INSTALLED_FLAGS_FILE "installed.json"

/* Adds none if this program's kernel has never been installed. */
int installed_flags_read(struct strlist *flags, struct error *error);
/* The folder of the kernelspec that came with this program. The caller frees it. */
char *installed_flags_find_folder(void);
