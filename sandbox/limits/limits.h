/* All that limits one native sandbox, by whichever means this machine allows. */
#pragma once

#include "common/os/fd_passing.h"
#include "sandbox/control/status_report.h"
#include "sandbox/limits/proc_stats.h"
#include "sandbox/policy/spec.h"

#include <sys/resource.h>

struct limits;

/* Before the sandbox exists. It appends to `warning` which limits are weaker than asked for. */
struct limits *limits_new(const struct spec *spec, struct buffer *warning, struct error *error);
bool limits_need_process_rlimit(const struct limits *self);
/* See cgroups_attach. */
int limits_attach(struct limits *self, pid_t pid, struct fd_passing *entries, struct error *error);
/* Starts threads. The descriptors are a pidfd and two handles, and stay the caller's. */
int limits_watch(struct limits *self, int init, struct proc proc, int shm, struct error *error);
/* Stills the threads, for a fork. */
void limits_hold(struct limits *self, bool held);
/* `pids` are words: all the copies that the kernel has ordered. Only they are beyond --memory. */
void limits_exempt(struct limits *self, struct slice pids);
/* Adds what was hit and used since the last call. */
void limits_report(struct limits *self, struct status_report *status);
/* The same, without the usage, which takes a look at each process. */
void limits_glance(struct limits *self, struct status_report *status);
/* Whether much of the memory limit is taken by what no process's end frees. */
bool limits_is_clogged(struct limits *self);
/* The last report, given what init had used when it was reaped. */
void limits_conclude(struct limits *self, const struct rusage *usage, struct status_report *status);
/* Call it once the processes are gone. It accepts NULL. */
void limits_free(struct limits *self);
