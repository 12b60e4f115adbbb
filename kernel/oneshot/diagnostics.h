/* Tries each protection and back end on this machine, in a sandbox of its own. */
#pragma once

#include "sandbox/policy/policy.h"

enum finding_status { FINDING_OK, FINDING_WEAK, FINDING_FAILED, FINDING_UNTRIED };

struct finding {
    const char *name;
    enum finding_status status;
    const char *detail;
    const char *remedy; /* or NULL */
};

/* Reports each finding as it is made. Of the policy it uses the Python and the environment. */
void diagnostics_run(const struct policy *policy,
                     void (*report)(void *context, const struct finding *finding), void *context);
