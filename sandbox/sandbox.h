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
    /* Where the published ports are, whenever that is new. If this is NULL, that is logged. */
    void (*ports)(void *context, struct slice text);
};

struct sandbox *sandbox_new(struct loop *loop, const struct policy *policy,
                            const struct python *python, const struct spec_extras *extras,
                            struct error *error);
/* Ends it, waits for that, and deletes its files. */
void sandbox_free(struct sandbox *self);

/* Has sandbox_free leave all that to the launcher, which the caller then has to reap. */
void sandbox_leave_tidying(struct sandbox *self);

/* That of Python's hashes. */
uint32_t sandbox_seed(const struct sandbox *self);
/* For a one-shot run: makes a file that it finds as EMBEDDED_CODE/`name`. */
int sandbox_add_code(struct sandbox *self, const char *name, struct slice code,
                     struct error *error);

/* Always leads to `ended`, also when it cannot start. */
void sandbox_start(struct sandbox *self, const struct sandbox_events *events, void *context);
void sandbox_send(struct sandbox *self, enum frame_type type, uint32_t request,
                  struct slice payload);
/* Moves out what has been seen, as of the last step or end. */
struct status_report sandbox_take_status(struct sandbox *self);
/*
 * Kills it. Frames that were already sent still arrive. The files that it has open are held, unless
 * the first such call says that it has ended `in_order`. `options` are as for STEP_FLUSH.
 */
void sandbox_end(struct sandbox *self, bool in_order, const struct step_options *options);

/* What a session needs of its sandbox and of the host, as a table. Tests have their own. */
struct sandbox_ops {
    __typeof__(sandbox_start) *start;
    __typeof__(sandbox_send) *send;
    /* `pids` are words: the copies that the kernel has ordered, which --memory does not count. */
    void (*exempt)(struct sandbox *sandbox, struct slice pids);
    /* Stops reading frames, so that code which prints has to wait. */
    void (*pause)(struct sandbox *sandbox, bool paused);
    /* Leads to `step_taken` or `ended`. `options` may be NULL. */
    void (*take_step)(struct sandbox *sandbox, enum sandbox_step step,
                      const struct step_options *options);
    /* That of the last step. */
    const struct review_answer *(*answer)(const struct sandbox *sandbox);
    const struct status_report *(*status)(const struct sandbox *sandbox);
    __typeof__(sandbox_take_status) *take_status;
    __typeof__(sandbox_end) *end;
    __typeof__(sandbox_free) *free;
    uint64_t (*measure_headroom)(void);
};

extern const struct sandbox_ops SANDBOX_OPS;
