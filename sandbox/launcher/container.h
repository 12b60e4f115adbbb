/* A native sandbox as its launcher holds it: the processes, their limits, files and network. */
#pragma once

#include "common/os/loop.h"
#include "sandbox/control/status_report.h"
#include "sandbox/control/step.h"
#include "sandbox/policy/spec.h"

struct enclosure;

/* All that it sees is added to `outcome`. */
struct enclosure *enclosure_new(struct loop *loop, struct spec *spec, struct outcome *outcome);
/* Returns once init runs. It appends to `warning` what is weaker than asked for. */
int enclosure_start(struct enclosure *enclosure, int stream, struct buffer *warning,
                    struct error *error);
int enclosure_take_step(struct enclosure *enclosure, enum sandbox_step step,
                        const struct step_options *options, struct error *error);
/* Hands a warm sandbox to the one whose spec this is. A STEP_REFRESH has to follow. */
int enclosure_adopt(struct enclosure *enclosure, const struct spec *takers, struct error *error);
/* See init/doze.h. */
void enclosure_doze(struct enclosure *enclosure, bool dozes);
/* See limits_exempt. */
void enclosure_exempt(struct enclosure *enclosure, struct slice pids);
/* Whether the command that init has started is still there. */
bool enclosure_runs_command(const struct enclosure *enclosure);
/* Kills the processes. */
void enclosure_stop(struct enclosure *enclosure);
/* Stops it, waits for that, and settles its last writes. */
void enclosure_end(struct enclosure *enclosure, bool in_order, const struct step_options *options);
/* Only after enclosure_end. */
void enclosure_free(struct enclosure *enclosure);
