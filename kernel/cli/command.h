/* The commands of the program, and the reading of their arguments. */
#pragma once

#include "sandbox/policy/policy.h"

#define EXIT_USAGE 2

/* A flag of one command. */
struct option {
    const char *name;
    char letter;            /* or 0 */
    const char *value_name; /* NULL if it takes no value; two words if it takes a pair */
    const char *help;
};

#define COMMAND_MAX_OPTIONS 10

enum pair_item { PAIR_OPTION, PAIR_NAME, PAIR_VALUE, PAIR_ITEMS };

struct arguments {
    const struct command *const *commands; /* all that the program has; it ends in NULL */
    /* By the index of the option: its value, "" for one that takes none, or NULL if not given. */
    const char *values[COMMAND_MAX_OPTIONS];
    struct policy policy;
    struct strlist policy_flags; /* as name=value */
    size_t given_flags;          /* those after so many are the command's defaults */
    struct strlist ipython;      /* --Class.trait=value, for IPython */
    struct strlist pairs;        /* PAIR_ITEMS for each use of an option that takes a pair */
    struct strlist words;        /* that are no flags */
    struct strlist rest;         /* all that follows --, or the code */
};

enum {
    TAKES_POLICY = 1,
    TAKES_IPYTHON = 2,
    TAKES_WORDS = 4,
    /* All after the first word, or after -c, is the code's. So its arguments cannot set policy. */
    TAKES_CODE = 8,
    TAKES_INSTALLED = 16, /* see installed_flags.h */
};

struct command {
    const char *name;
    const char *usage;
    const char *summary;
    const struct option *options; /* ends in a NULL name */
    unsigned takes;
    enum profile profile;
    const char *defaults[3]; /* as name=value, where they differ from that profile's */
    int failure; /* the status for each failure of its own, if 1 and 2 mean something else */
    /* Returns the exit status or, with `error` set, a negative errno. */
    int (*run)(struct arguments *arguments, struct error *error);
};

extern const struct command COMMAND_KERNEL, COMMAND_INSTALL, COMMAND_EXEC, COMMAND_CHANGES,
    COMMAND_FORGET, COMMAND_POOL, COMMAND_PREPARE, COMMAND_DOCTOR, COMMAND_CONTEXT, COMMAND_MCP,
    COMMAND_RUN, COMMAND_POLICY, COMMAND_COMPLETE, COMMAND_MANUAL, COMMAND_SERVE, COMMAND_MAP;

/* Searches a table of commands. NULL if there is none of that name. */
const struct command *command_find(const struct command *const *command, const char *name);
/* The command's own defaults are added to the flags, unless the user has set those anywhere. */
int command_resolve_policy(const struct command *self, struct strlist *flags, struct policy *policy,
                           struct error *error);
/* As in "-o, --out FILE". The caller frees it. */
char *command_spell_flag(char letter, const char *name, const char *value_name);
/* The real path of the existing folder that an option names. It stays NULL if `value` is. */
int command_find_folder(const char *value, char **real, struct error *error);
/* `argv` is what follows the command's name, and ends in NULL. Returns the exit status. */
int command_main(const struct command *const *all, const struct command *command, char **argv);
