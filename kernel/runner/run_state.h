/* What is known of a run and of each of its cells. */
#pragma once

#include "common/json/jsontree.h"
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
    const char *hazard;           /* of the source that has run */
    uint64_t attempts;
};

struct runner {
    const struct run_options *options;
    struct notebook *notebook;
    struct trace *traces;
    struct blocking_client client;
    struct progress progress;
    struct widgets widgets;
    size_t current;      /* the cell that runs, or is the next to */
    uint32_t count;      /* of the cells before it that have run */
    bool has_comms;      /* in this kernel */
    bool has_rewound;    /* the same */
    char *doubt;         /* why only a new kernel is sure to give a clean run's result, or NULL */
    struct buffer reply; /* of the latest execution */
    json_t *repair;      /* the latest, until it is entered in the notebook's metadata; or NULL */
    struct strlist held;
};

/* Takes over `content`. */
int runner_ask(struct runner *self, const char *type, json_t *content, struct error *error);
void runner_say(struct runner *self, const char *format, ...) PRINTF(2, 3);
int runner_save(struct runner *self, struct error *error);

/* The index of the cellthat is done and has that count in the kernel, or else SIZE_MAX. */
size_t runner_find_cell(const struct runner *self, uint64_t execution);
/* The first reason counts. */
void runner_doubt(struct runner *self, const char *format, ...) PRINTF(2, 3);
