/* How an interpreter died, and that in words. */
#pragma once

#include "sandbox/policy/policy.h"

enum death_cause {
    DEATH_VANISHED, /* the sandbox ended with no word from init: it was killed */
    DEATH_EXITED,   /* by a signal or with a status */
    DEATH_OUT_OF_MEMORY,
    DEATH_OUT_OF_DISK,
    DEATH_BAD_FRAME,
    DEATH_SANDBOX_FAILED,
};

struct exit_status {
    enum death_cause cause;
    bool was_ready;
    bool has_checkpoint; /* a checkpoint is taking over */
    int wait_status;
    /* faulthandler's report, what a failing start printed, or what else went wrong. */
    const char *detail;
};

/* The code that was running. Both slices may be empty. */
struct crash_site {
    struct slice code; /* as a JSON string */
    struct slice file_name;
    const struct policy *policy;
};

/* Appends a clause such as "Python was killed by SIGSEGV (Segmentation fault) at line 3: ...". */
void exit_status_describe(const struct exit_status *self, const struct crash_site *site,
                          struct buffer *out);
