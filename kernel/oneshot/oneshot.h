/* One command, run to its end in a sandbox of its own. */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/policy/spec.h"

#define ONESHOT_TIMED_OUT 124
#define ONESHOT_NO_SANDBOX 125
#define ONESHOT_OUT_OF_MEMORY 137

struct oneshot {
    const struct policy *policy;
    const struct python *python; /* all zeroes if there is none */
    const char *folder;
    struct strlist command, env;
    /* If it has a name, the command finds this under it in EMBEDDED_CODE. */
    const char *code_name;
    struct slice code;
    int input; /* a descriptor, or -1 */
    bool may_be_pooled;
    bool takes_signals; /* SIGINT is passed on; SIGTERM and SIGHUP end the run in good order */
    bool capture;       /* else output goes to this process's own stdout and stderr */
};

/* All zeroes is an empty one. */
struct oneshot_result {
    int exit_code;
    struct buffer out, err; /* if captured */
    struct buffer warning;  /* likewise: what was weaker than asked for */
    struct status_report status;
    usec_t wall_time;
};

/* Waits for it. It fails only if the sandbox does. */
int oneshot_run(const struct oneshot *run, struct oneshot_result *result, struct error *error);
void oneshot_result_free(struct oneshot_result *self);
