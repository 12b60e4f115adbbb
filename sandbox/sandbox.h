/*
 * A session's sandbox: a confined process tree, its limits, its files and the stream to its init.
 * It can be started again after it has ended, and then finds the files that it wrote before.
 */
#pragma once

#include "common/frame.h"
#include "common/loop.h"
#include "sandbox/spec.h"

struct sandbox;

struct sandbox_end {
    bool out_of_memory; /* Linux killed one of its processes at the memory limit */
    bool oversized_frame;
    const char *failure; /* why it could not be set up or kept, or NULL */
};

struct sandbox_events {
    /* Nothing about the frame has been checked but its size. */
    void (*frame)(void *context, const struct frame *frame);
    void (*shield_moved)(void *context);
    /* After the last frame, once no process is left. */
    void (*ended)(void *context, const struct sandbox_end *end);
};

struct sandbox *sandbox_new(struct loop *loop, const struct policy *policy,
                            const struct python *python, const struct spec_extras *extras,
                            struct error *error);
/* Ends it, waits for that, and deletes its files. */
void sandbox_free(struct sandbox *sandbox);

/* Always leads to `ended`, also when it cannot start. */
void sandbox_start(struct sandbox *sandbox, const struct sandbox_events *events, void *context);
void sandbox_send(struct sandbox *sandbox, enum frame_type type, uint32_t request,
                  struct slice payload);
/* Stops reading frames, so that code which prints has to wait. */
void sandbox_pause(struct sandbox *sandbox, bool paused);
/* While the shield is up, writes to files are undone when it comes down. */
void sandbox_move_shield(struct sandbox *sandbox, bool raise);
/* Frames that were already sent still arrive. */
void sandbox_kill(struct sandbox *sandbox);
