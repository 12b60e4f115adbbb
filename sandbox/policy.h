/* What a sandbox may use and reach, and the settings that say so. */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"
#include "common/units.h"

enum limits_mode {
    LIMITS_AUTO,
    LIMITS_CGROUP,
};

/* A limit of 0 is no limit. */
struct policy {
    char *python; /* NULL: find one */
    usec_t timeout;
    uint64_t memory;
    uint64_t pids;
    enum limits_mode limits;
    struct strlist mounts; /* three items each: the resolved source, the target, and "ro" or "rw" */
    struct strlist env;    /* NAME=VALUE, or NAME for the caller's value */
};

struct policy_setting {
    const char *name; /* its flag, without the dashes */
    const char *value_name;
    const char *help;
    int (*set)(struct policy *policy, const char *value, struct error *error);
};

/* Ends in a NULL name. */
extern const struct policy_setting POLICY_SETTINGS[];

void policy_init(struct policy *policy);
void policy_free(struct policy *policy);
/* Appends the policy as indented lines for people to read. */
void policy_describe(const struct policy *policy, struct buffer *out);
