/* A native sandbox as its launcher holds it: the processes, their limits, files and network. */
#pragma once

#include "common/os/loop.h"
#include "sandbox/control/status_report.h"
#include "sandbox/control/step.h"
#include "sandbox/policy/spec.h"

struct container;

/* All that it sees is added to `status`. */
struct container *container_new(struct loop *loop, struct spec *spec, struct status_report *status);
/* Returns once init runs. It appends to `warning` what is weaker than asked for. */
int container_start(struct container *self, int stream, struct buffer *warning,
                    struct error *error);
int container_take_step(struct container *self, enum sandbox_step step,
                        const struct step_options *options, struct error *error);
/* Hands a warm sandbox to the one whose spec this is. A STEP_REFRESH has to follow. */
int container_adopt(struct container *self, const struct spec *adopted, struct error *error);
void container_describe_ports(const struct container *self, struct buffer *out);
/* See limits_exempt. */
void container_exempt(struct container *self, struct slice pids);
/* Whether the command that init has started is still there. */
bool container_runs_command(const struct container *self);
/* Kills the processes. */
void container_stop(struct container *self);
/* Stops it, waits for that, and settles its last writes. */
void container_end(struct container *self, bool in_order, const struct step_options *options);
/* Only after container_end. */
void container_free(struct container *self);
