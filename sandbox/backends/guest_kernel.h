/* The guest's kernel, which is the distribution's: a vmlinux and a few modules in one folder. */
#pragma once

#include "common/error.h"
#include "common/strlist.h"

#define GUEST_KERNEL_FILE "vmlinux"

/* Downloads it into an empty folder. That takes no privileges. */
int guest_kernel_prepare(const char *folder, struct error *error);
/* Adds the names of the modules' files in such a folder, each after those it needs. */
void guest_kernel_list_modules(const char *folder, struct strlist *names);
