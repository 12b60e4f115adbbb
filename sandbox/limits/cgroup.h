/* A sandbox's control groups, on v1 or v2, always made beneath the caller's own. */
#pragma once

#include "common/os/fd_passing.h"
#include "sandbox/policy/spec.h"

#include <sys/types.h>

struct cgroups;

/* Sets those of the spec's limits that it can. `cause` says why the first of the others failed. */
struct cgroups *cgroups_create(const struct spec *spec, struct error *cause);
/* The mask of the limits that they hold. */
unsigned cgroups_held(const struct cgroups *self);
/*
 * On v1 it only adds `entries`, which that process has to enter. A lone thread that moves itself is
 * the one case in which Linux does not wait some milliseconds for all processors.
 */
int cgroups_attach(struct cgroups *self, pid_t pid, struct fd_passing *entries,
                   struct error *error);
int cgroups_enter(const struct fd_passing *entries, struct error *error);
/* The mask of the limits that have killed a process, or refused one, since the last call. */
unsigned cgroups_take_hits(struct cgroups *self);
/* These two do nothing where no cgroup holds the memory limit. */
void cgroups_set_memory(struct cgroups *self, uint64_t size);
uint64_t cgroups_measure_shared(const struct cgroups *self);
/* Call it once the processes are gone. */
void cgroups_remove(struct cgroups *self);
