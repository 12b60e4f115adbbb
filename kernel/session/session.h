/*
 * A session: one persistent namespace. It runs jobs under the clock, records them, and after the
 * interpreter's death restores each part of the state before the first job that needs it.
 *
 * It does no I/O. Its events are the calls below, the sandbox's events and the clock's timers. Its
 * actions are calls through the tables that it is given. job.h has its states.
 */
#pragma once

#include "kernel/context/context.h"
#include "kernel/journal/journal.h"
#include "kernel/session/job.h"

struct session;

/* Takes over the sandbox, and starts it. The journal stays the caller's. */
struct session *session_new(struct clock *clock, const struct sandbox_ops *ops,
                            struct sandbox *sandbox, struct journal *journal,
                            const struct policy *policy, const struct session_events *events,
                            void *context);
void session_free(struct session *self);
enum session_state session_state(const struct session *self);

/* The execution count that a JOB_EXECUTE gets if it is submitted next. */
uint32_t session_count_for(const struct session *self, const struct job *job);
/* The one whose state the session is in, or NULL. The oldest of those beside it comes next. */
struct job *session_job(const struct session *self);
bool session_has_room_beside(const struct session *self, enum job_place place);
/* One with PLACE_ALONE needs an idle session, and any other needs room. */
void session_submit(struct session *self, struct job *job);
/* Has the interpreter show its values. Returns false if it cannot now; else `variables_listed`
 * follows. */
bool session_list_variables(struct session *self);
/* With the values of the last listing that still hold. */
void session_append_context(const struct session *self, const struct context_options *options,
                            struct buffer *text, struct buffer *json);
/* As overview_make, with the memory and "can_redo". */
json_t *session_make_overview(const struct session *self);
/* The reply to a prompt, as a JSON string. */
void session_answer(struct session *self, struct slice value);
/* Sends a frame to the interpreter. Returns false if that is not ready, and `life` follows. */
bool session_debug(struct session *self, enum frame_type type, struct slice payload);
/* While code is stopped in the debugger. */
void session_stop_clock(struct session *self, bool is_stopped);
void session_interrupt(struct session *self);
/* Stops taking output, so that code which prints has to wait. */
void session_pause(struct session *self, bool paused);
/* Gives Python a moment to exit in good order. Jobs that were submitted still get their `done`. */
void session_finish(struct session *self);
