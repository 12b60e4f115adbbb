/* Runs a notebook from top to bottom, and has a command repair the cells that fail. */
#pragma once

#include "kernel/notebook/notebook.h"
#include "kernel/notebook/output_file.h"
#include "sandbox/policy/policy.h"

struct run_options {
    const struct policy *policy;
    const struct strlist *flags; /* that the policy was made from */
    const char *folder;
    const struct output_file *output_file;
    bool keep_going;
    const char *repair; /* or NULL */
    uint64_t attempts;  /* for each cell */
    usec_t repair_timeout;
    bool always_restart;
};

/* Returns the exit status or, with `error` set, a negative errno. */
int runner_run(struct notebook *notebook, const struct run_options *options, struct error *error);
