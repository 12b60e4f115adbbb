/* The seccomp allowlist. */
#pragma once

#include "common/error.h"

/* Confines this process and its descendants for good. It also sets no_new_privs. */
int syscalls_restrict(struct error *error);
