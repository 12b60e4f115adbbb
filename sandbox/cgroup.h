/* A sandbox's control groups, always made beneath the caller's own. */
#pragma once

#include "sandbox/spec.h"

#include <sys/types.h>

struct cgroups;

/* Sets the spec's limits. Returns NULL where the caller has no cgroup that it may divide. */
struct cgroups *cgroups_create(const struct spec *spec, struct error *error);
int cgroups_attach(struct cgroups *groups, pid_t pid, struct error *error);
/* Whether Linux has killed a process of the sandbox for want of memory. */
bool cgroups_ran_out_of_memory(const struct cgroups *groups);
/* Call it once the processes are gone. */
void cgroups_remove(struct cgroups *groups);
