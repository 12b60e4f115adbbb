/* The names that users give to sessions, kernels and snapshots. */
#pragma once

#include "common/error.h"

/* Fails unless it is plain enough to be that of a folder. */
int name_check(const char *name, struct error *error);
