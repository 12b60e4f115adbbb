/*
 * A session's sandbox: a confined process tree, its limits, its files and the stream to its init.
 * It can be started again after it has ended, and then finds the files that it wrote before.
 */
#pragma once

#include "common/frame.h"
#include "common/os/loop.h"
#include "sandbox/control/status_report.h"
#include "sandbox/control/step.h"
#include "sandbox/policy/spec.h"

struct sandbox;

struct sandbox_end {
    const struct status_report *status; /* since it was last taken */
    bool oversized_frame;
    const char *failure; /* why it could not be set up or kept, or NULL */
};

struct sandbox_events {
    /* Nothing about the frame has been checked but its size. */
    void (*frame)(void *context, const struct frame *frame);
    void (*step_taken)(void *context, enum sandbox_step step);
    /* A protection is weaker than asked for. If this is NULL, that is logged. */
    void (*warning)(void *context, struct slice text);
    /* After the last frame, once no process is left. */
    void (*ended)(void *context, const struct sandbox_end *end);
};

struct sandbox *sandbox_new(struct loop *loop, const struct policy *policy,
                            const struct python *python, const struct spec_extras *extras,
                            struct error *error);
/* Ends it, waits for that, and deletes its files. */
void sandbox_free(struct sandbox *sandbox);

/* That of Python's hashes. */
uint32_t sandbox_seed(const struct sandbox *sandbox);
/* For a one-shot run: makes a file that it finds as EMBEDDED_CODE/`name`. */
int sandbox_add_code(struct sandbox *sandbox, const char *name, struct slice code,
                     struct error *error);

/* Always leads to `ended`, also when it cannot start. */
void sandbox_start(struct sandbox *sandbox, const struct sandbox_events *events, void *context);
void sandbox_send(struct sandbox *sandbox, enum frame_type type, uint32_t request,
                  struct slice payload);
/* `pids` are words: the copies that the kernel has ordered, which --memory does not count. */
void sandbox_exempt(struct sandbox *sandbox, struct slice pids);
/* Stops reading frames, so that code which prints has to wait. */
void sandbox_pause(struct sandbox *sandbox, bool paused);
/* Leads to `step_taken` or `ended`. `options` may be NULL. */
void sandbox_take_step(struct sandbox *sandbox, enum sandbox_step step,
                       const struct step_options *options);
/* That of the last step. */
const struct review_answer *sandbox_answer(const struct sandbox *sandbox);
const struct status_report *sandbox_status(const struct sandbox *sandbox);
/* Moves out what has been seen, as of the last step or end. */
struct status_report sandbox_take_status(struct sandbox *sandbox);
/*
 * Kills it. Frames that were already sent still arrive. The files that it has open are held, unless
 * the first such call says that it has ended `in_order`. `options` are as for STEP_FLUSH.
 */
void sandbox_end(struct sandbox *sandbox, bool in_order, const struct step_options *options);

/* Those that a running session needs, and host_memory_measure, as a table. Tests have their own. */
struct sandbox_ops {
    __typeof__(sandbox_start) *start;
    __typeof__(sandbox_send) *send;
    __typeof__(sandbox_exempt) *exempt;
    __typeof__(sandbox_pause) *pause;
    __typeof__(sandbox_take_step) *take_step;
    __typeof__(sandbox_answer) *answer;
    __typeof__(sandbox_status) *status;
    __typeof__(sandbox_take_status) *take_status;
    __typeof__(sandbox_end) *end;
    __typeof__(sandbox_free) *free;
    uint64_t (*measure_headroom)(void);
};

extern const struct sandbox_ops SANDBOX_OPS;
