/* What the parts of a runner share. */
#pragma once

#include "kernel/client/blocking_client.h"
#include "kernel/runner/progress.h"
#include "kernel/runner/runner.h"
#include "kernel/runner/widgets.h"

enum status {
    CELL_STATUS_NONE,    /* the kernel has not run its present source */
    CELL_STATUS_DONE,    /* its execution is part of the kernel's state */
    CELL_STATUS_REWOUND, /* that has been taken back, and may yet be reused */
};

/* What is known of the cell with the same index. */
struct trace {
    enum status status;
    uint32_t execution; /* the kernel's count, which after a rewind is not the notebook's */
    bool failed;
    bool has_exited;              /* with success, so that the run ends there */
    bool updates_others;          /* it has changed the outputs of another cell */
    bool wrote_files, wrote_code; /* in an execution that has been taken back */
    const char *hazard;           /* in the source that has run */
    uint64_t attempts;
};

/* The latest repair, until it is entered in the notebook's metadata. */
struct repair {
    struct buffer record;             /* a JSON object; empty if there is none */
    struct buffer reused, files_stay; /* indexes, with commas between */
};

struct runner {
    const struct run_options *options;
    struct notebook *notebook;
    struct trace *traces;
    struct blocking_client client;
    struct progress progress;
    struct widgets widgets;
    size_t current;   /* the cell that runs, or is the next to */
    uint32_t count;   /* of the cells before it that have run */
    bool has_comms;   /* in this kernel */
    bool has_rewound; /* the same */
    char *doubt;      /* why only a new kernel is sure to give a clean run's result, or NULL */
    struct repair repair;
    struct strlist held;
};

/* runner.c */
void runner_say(struct runner *self, const char *format, ...) PRINTF(2, 3);
int runner_save(struct runner *self, struct error *error);

/* execution.c */
void execution_on_published(void *context, const struct client_message *message);
/* Runs the current cell. */
int execution_run(struct runner *self, struct error *error);
/* Appends the error of the latest reply as plain text: its first line alone, or with `frames`. */
void execution_append_error(struct runner *self, bool frames, struct buffer *out);
/* The index of the cell that is done and has that count in the kernel, or else SIZE_MAX. */
size_t execution_find_cell(const struct runner *self, uint64_t execution);

/* repair.c */
/* Has the current cell, which has failed, repaired. Returns 1 if so, and 0 if not. */
int repair_attempt(struct runner *self, struct error *error);
/* Enters the latest repair in the notebook's metadata. */
void repair_conclude(struct runner *self);

/* rewinding.c */
/* Goes back to before the first cell that has `changed`, or to before the current one. */
int rewind_after_repair(struct runner *self, const bool *changed, struct error *error);
/* Takes over the rewound results of the current cell. Returns 1 if so, and 0 if it has to run. */
int rewind_reuse(struct runner *self, struct error *error);
/* Before the current cell runs again, or is passed over. */
void rewind_supersede(struct runner *self);
/* The first reason counts. */
void rewind_doubt(struct runner *self, const char *format, ...) PRINTF(2, 3);
/* Acts on a doubt: goes back to the top, in a new kernel. */
int rewind_restart(struct runner *self, struct error *error);
