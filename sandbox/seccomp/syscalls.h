/* The seccomp allowlist. */
#pragma once

#include "common/error.h"

#include <stdbool.h>

/* Confines this process and its descendants for good. It also sets no_new_privs. */
int syscalls_restrict(bool with_gpu, struct error *error);
/* A filter of its own, under which no file can be made set-user-ID, or set-group-ID too. */
int syscalls_refuse_set_id(bool group_too, struct error *error);
/* One for a process that only computes: it can get memory, write to `fd`, and end. */
int syscalls_allow_only_writing(int fd, struct error *error);
/* Writes the filter of syscalls_restrict to a new file, as BPF, for an init to load. */
int syscalls_export(const char *path, struct error *error);
