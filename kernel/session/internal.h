/* What the files of the session share. */
#pragma once

#include "kernel/output/passwords.h"
#include "kernel/output/sink.h"
#include "kernel/planning/redo.h"
#include "kernel/recovery/file_undo.h"
#include "kernel/recovery/recovery.h"

enum session_phase { SESSION_STARTING, SESSION_OPEN, SESSION_FINISHING };

enum job_stage {
    STAGE_WAITING,   /* for an interpreter, or for its state */
    STAGE_CANCELLED, /* interrupted while waiting */
    STAGE_RUNNING,
    STAGE_AWAITING,
    STAGE_FLUSHING, /* it has run, and its files are being published */
};

/* The history has had an undo, and the interpreter... */
enum undo_stage {
    UNDO_NONE,
    UNDO_OWED,     /* is still as before it */
    UNDO_SWAPPING, /* is being stopped for that */
};

/* A `%redoubt changes`. */
struct review {
    enum { REVIEW_NONE, REVIEW_LISTING, REVIEW_ASKING, REVIEW_ACTING } stage;
    struct step_options options;
};

/* All that lasts as long as one job. */
struct attempt {
    enum job_stage stage;
    bool retried, interrupted; /* the latter before it could run */
    bool refreshing;           /* the worker reads it meanwhile, and waits for the word to run it */
    bool healed, printed;      /* each is tried at most once */
    bool is_healing;           /* that is what the reruns are for */
    unsigned postponed;        /* times that it has had needs */
    struct indexes reruns;     /* executions to run before it */
    size_t rerun;              /* how many of those have */
    uint32_t count;
    uint32_t recorded; /* 1 + the index of its execution */
    enum { PROMPT_NONE, PROMPT_PLAIN, PROMPT_PASSWORD, PROMPT_REVIEW } prompt;
    bool has_left_prompt; /* a later one has taken the place of one that had no answer yet */
    struct review review;
    struct strlist denials; /* see sandbox/mounts/denials.h */
    bool has_moved_files;   /* for a JOB_REWIND or JOB_REUSE */
    struct buffer answers, file_name;
    /* The cell has stopped at a `%redoubt` that acts, and goes on after that line. */
    uint32_t line;
    struct buffer command; /* the words after it */
    bool is_commanded;     /* that has yet to be carried out */
    struct buffer undone;  /* what an undo or a redo has to say */
    /* While it settles. */
    struct job_result result;
    struct buffer reply;
};

/* The names' short values, for a context. */
struct variables {
    enum { VARIABLES_NONE, VARIABLES_WANTED, VARIABLES_ORDERED } state;
    struct timer patience;
    struct buffer values;
    uint32_t since; /* the first execution that they do not reflect */
};

struct session {
    struct loop *loop;
    const struct policy *policy;
    const struct session_events *events;
    void *context;
    enum session_phase phase;
    struct sandbox *sandbox;
    struct process *process;
    struct timeout timeout;
    struct sink sink;
    struct journal_file *journal;
    struct history *history; /* the journal's */
    struct recovery recovery;
    struct checkpoints checkpoints;
    enum undo_stage undo;
    struct redo_stack redo;
    struct file_undo files;
    enum {
        REPLAY_OVERLAY_DOWN,
        REPLAY_OVERLAY_UP,
        REPLAY_OVERLAY_LOWERING
    } overlay; /* that of a healed cell */
    struct variables variables;
    struct last_error last_error;
    struct passwords passwords;
    bool unproven;    /* the interpreter is a restored worker that has not yet taken up a request */
    uint32_t counter; /* the next execution count */
    struct timer advance, idle, deadline;
    struct timer forking; /* while the reply of a slow cell waits for the forks after it */
    /* What the next cell has to be told. */
    struct buffer notices;
    struct restore_report report;
    struct job *job, *job_beside;
    struct attempt attempt;
};

/* jobs.c: the way of a job, from its submission to its `done`. */
bool job_has_begun(const struct session *self);
bool job_is_running(const struct session *self);
bool job_shows_notices(const struct job *job);
/* The execution that is being re-run before the job, or NULL. */
const struct execution *job_current_rerun(const struct session *self);
/* Whether that is to heal it. */
bool job_is_healing(const struct session *self);
/* Says it in the job's cell, if that shows notices. */
void job_notify(struct session *self, struct buffer *text);
void job_advance_soon(struct session *self);
void job_send(struct session *self, const struct job *job);
void job_run(struct session *self);
void job_on_refreshed(struct session *self);
void job_on_done(struct session *self, uint32_t id, const struct completion *completion);
void job_on_flushed(struct session *self);
void job_end_flushed(void *session);
void job_end(struct session *self, struct job_result result);
void job_end_beside(struct session *self, struct job_result result);
void job_fail(struct session *self, const char *name, const char *text);
void job_free_attempt(struct attempt *attempt);

/* needs.c: what has to happen before a job can run. */
void prerequisites_note_deleted_cells(struct session *self);
/* Returns false if the needs are none that can be met. */
bool prerequisites_take(struct session *self, struct slice effects);
/* Carries out the job's command. Returns false if that has to wait for a fork. */
bool prerequisites_obey(struct session *self);
/* Gives up healing, because of what the cell that is being re-run does. */
void prerequisites_stop_healing(struct session *self);

/* undoing.c: takes executions back, in the history and then in the interpreter. */
/* For `%redoubt undo`: takes back all from that count on, or else the latest change. */
void undo_obey(struct session *self, struct slice count);
void undo_redo(struct session *self);
/* After a change, no undo can be reversed. */
void undo_forget_redo(struct session *self);
/* Takes back the newest execution, without a word. */
void undo_take_back_newest(struct session *self);
/* For --on-error rollback: takes back what has just been recorded, but for its files. */
void undo_roll_back(struct session *self);
/* Serves a JOB_REWIND or a JOB_REUSE, to its end. */
void undo_serve(struct session *self);
/* Brings the interpreter in line with the history. */
void undo_carry_out(struct session *self);

/* inquiry.c: the kernel's side of `%redoubt`. */
/* Appends the answer to the words after it: text, an SVG, or "!" and what is wrong with them. */
void magics_answer(struct session *session, struct slice question, struct buffer *out);

/* review.c: `%redoubt changes`. The launcher does the work, and only the user can agree to it. */
/* `words` are lines: the action, and then paths. The worker gets its answer when all is done. */
void review_begin(struct session *self, struct slice words);
void review_on_step_taken(struct session *self);
/* `value` is the user's reply, as JSON. */
void review_on_answer(struct session *self, struct slice value);

/* glimpse.c: the names' values, which a context needs besides the history. */
void variables_order(struct session *self);
/* Returns false if that is not the answer to such a request. */
bool variables_take_answer(struct session *self, const struct worker_message *message);
void variables_keep(struct session *self, struct slice values);
void variables_end(void *session);
void variables_append_context(const struct session *self, const struct context_options *options,
                              bool from_outside, struct buffer *text, struct buffer *json);

/* aftermath.c: what an interpreter's death means for the job and for the state. */
uint32_t crash_handler_choose(void *session);
void crash_handler_on_died(void *session, const struct exit_status *death);
