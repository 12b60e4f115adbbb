/* What a sandbox may use and reach, and the settings that say so. */
#pragma once

#include "common/buffer.h"
#include "common/strlist.h"
#include "common/units.h"
#include "sandbox/init/init.h"

enum profile { PROFILE_NOTEBOOK, PROFILE_AGENT, PROFILE_BATCH, PROFILE_COUNT };
/* A paused session stores the number. */
enum files_mode { FILES_GUARDED, FILES_SCRATCH, FILES_RO, FILES_RW, FILES_NONE };
enum active_output { ACTIVE_OUTPUT_ISOLATE, ACTIVE_OUTPUT_ALLOW, ACTIVE_OUTPUT_STRIP };
enum heal_mode { HEAL_AUTO, HEAL_SUGGEST, HEAL_OFF };
enum limits_mode { LIMITS_AUTO, LIMITS_CGROUP };

enum mount_item { MOUNT_SOURCE, MOUNT_TARGET, MOUNT_ACCESS, MOUNT_AS_GIVEN, MOUNT_ITEMS };

struct policy {
    char *python;      /* NULL: find one */
    char *session;     /* or NULL */
    char *image;       /* or NULL */
    char *project;     /* a real path; "" for none; NULL: as the profile has it */
    char *ipython_dir; /* the same, and NULL if it has not been given */
    const struct backend *const *backends; /* those that there are; see backend.h */
    unsigned backend;
    enum profile profile;
    uint64_t limits[LIMIT_COUNT]; /* 0 is no limit */
    enum limits_mode limits_mode;
    enum files_mode files;
    enum heal_mode heal;
    uint64_t save; /* the room for saved values; 0 is none */
    enum active_output active_output;
    bool checkpoints;       /* whether the interpreter may be forked */
    bool rollback;          /* a cell that fails is undone */
    struct strlist mounts;  /* MOUNT_ITEMS each; the source is resolved, the access "ro" or "rw" */
    struct strlist env;     /* NAME=VALUE, or NAME for the caller's value */
    struct strlist hosts;   /* see network/allowlist.h */
    struct strlist ports;   /* that are published */
    struct strlist preload; /* modules */
    bool gpu;
    struct strlist given; /* each NAME=VALUE that was applied over the profile, in order */
};

struct policy_setting {
    const char *name;       /* its flag, without the dashes */
    const char *value_name; /* NULL for a switch, which alone means "on" */
    const char *help;
    int (*set)(struct policy *policy, const char *value, struct error *error);
    const char *defaults[PROFILE_COUNT];
    bool repeatable;
};

/* Ends in a NULL name. */
extern const struct policy_setting POLICY_SETTINGS[];

const struct policy_setting *policy_find_setting(struct slice name);
int policy_choose_backend(const struct backend *const *backends, const char *name,
                          struct error *error);
/* Applies a NAME=VALUE. The error does not repeat the name. */
int policy_apply(struct policy *policy, const char *assignment, struct error *error);
/* Starts a policy from the values of a profile and a back end. */
void policy_init(struct policy *policy, enum profile profile, const struct backend *const *backends,
                 unsigned backend);
void policy_free(struct policy *policy);

const char *policy_profile_name(enum profile profile);
const char *policy_files_name(uint64_t files);
/* Under --files rw, or with a writable --mount. */
bool policy_writes_real_files(const struct policy *policy);
/* Its flag, without the dashes. */
const char *policy_limit_name(enum limit limit);
/* The name of the first limit in a mask, or NULL. */
const char *policy_first_limit(unsigned hits);
struct quantity policy_limit_value(const struct policy *policy, enum limit limit);
/* Appends the policy as indented lines for people to read. */
void policy_describe(const struct policy *policy, struct buffer *out);
