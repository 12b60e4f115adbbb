/*
 * Says why code has not found a path or could not write it, and which flag opens it. What is said
 * of a path outside the project does not depend on whether the host has it.
 */
#pragma once

#include "sandbox/control/status_report.h"
#include "sandbox/mounts/mount_plan.h"

/* A denial is one of these, and then a path as the code gave it. Code can make them up. */
enum denial {
    DENIAL_PROBED = 'p',  /* a library has looked for it */
    DENIAL_MISSING = 'm', /* the code has failed on it, or has named it */
    DENIAL_WRITE = 'w',   /* it has failed to write it */
    DENIAL_IMPORT = 'i',  /* with no path: an import has failed */
};

#define DENIALS_MAX 64

struct denials {
    struct strlist told; /* what is said only once */
    struct strlist home; /* the names that the sandbox's home had at the last look */
    uint64_t stamp_of_home;
};

void denials_explain(struct denials *denials, const struct spec *spec,
                     const struct mount_plan *plan, const struct strlist *words,
                     struct status_report *status);
/* Says where the names are that have come to the sandbox's home. The first look only notes them. */
void denials_look_at_home(struct denials *self, const struct spec *spec,
                          struct status_report *status);
void denials_free(struct denials *self);
